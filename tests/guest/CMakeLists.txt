# One boot shows that the verbs programs assert what is right, and two test the gate. The
# sanitizers are too slow under emulation.
if(FAIRVERBS_SANITIZE)
    return()
endif()

function(add_guest_test name)
    add_test(NAME guest.${name}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${CMAKE_CURRENT_SOURCE_DIR}/on-soft-roce
                     ${CMAKE_BINARY_DIR} ${ARGN})
    set_tests_properties(guest.${name} PROPERTIES LABELS guest SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

foreach(topic IN LISTS VERBS_TOPICS)
    # Kinds of memory differ only to fv0.
    set(pattern "")
    if(topic MATCHES "^(transfers|ordering|concurrency)$")
        set(pattern " */shared-unaligned")
    endif()
    list(APPEND bare_parts "bare ${topic}${pattern}")
    if(topic IN_LIST LARGE_VERBS_TOPICS OR topic STREQUAL optional)
        list(APPEND gated_parts "shaped ${topic}${pattern}")
    else()
        list(APPEND gated_parts "gated ${topic}")
    endif()
endforeach()

add_guest_test(verbs ${bare_parts})
# The part `differential` is left to be run by hand: Linux 6.1's Soft-RoCE at times stalls on its
# random programs with no gate at all. tests/system runs them on fv0, in both modes.
add_guest_test(gated_verbs ${gated_parts})
add_guest_test(gate only_counted late_loaders stock_utilities stock_perftest
                    ucx_with_no_device_list
                    daemon_dies_and_returns restart_keeps_policy policy matrix)
# Our own programs yield as they wait, so a second emulated processor would only spin.
set_tests_properties(guest.verbs guest.gated_verbs PROPERTIES ENVIRONMENT GUEST_CPUS=1)

# A boot of its own for fv0 against Soft-RoCE. It leaves out the tests with short timeouts, which an
# emulated daemon may miss. Without -o, perftest asks fv0 for as many READs as its peer can take.
add_test(NAME guest.verbs_across
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${CMAKE_CURRENT_SOURCE_DIR}/verbs-across
                 ${CMAKE_BINARY_DIR}
                 "verbs transfers */aligned" "verbs ordering */shared" "verbs protection"
                 "verbs errors *receive*" "verbs errors failure_*"
                 "verbs optional atomics_*" "verbs optional window_*"
                 "verbs datagrams lists_*/aligned" "verbs datagrams every_size_*/aligned"
                 "verbs unreliable sends_and_writes_*/aligned"
                 "perftest ib_write_bw RC 65536" "perftest ib_send_bw RC 65536"
                 "perftest ib_read_bw RC 65536 -o 16" "perftest ib_atomic_bw RC 8 -o 16"
                 "perftest ib_write_bw UC 8192" "perftest ib_send_bw UD 1024")
# Two processors reorder Soft-RoCE's packets on a veth, and it at times stalls when it resends.
set_tests_properties(guest.verbs_across PROPERTIES LABELS guest SKIP_RETURN_CODE 77 TIMEOUT 1200
                                                   ENVIRONMENT GUEST_CPUS=1)

add_test(NAME guest.inspect_across
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${CMAKE_CURRENT_SOURCE_DIR}/inspect-across
                 ${CMAKE_BINARY_DIR})
set_tests_properties(guest.inspect_across PROPERTIES LABELS guest SKIP_RETURN_CODE 77 TIMEOUT 1200
                                                     ENVIRONMENT GUEST_CPUS=1)

add_test(NAME guest.networks_across
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${CMAKE_CURRENT_SOURCE_DIR}/networks-across
                 ${CMAKE_BINARY_DIR})
set_tests_properties(guest.networks_across PROPERTIES LABELS guest SKIP_RETURN_CODE 77 TIMEOUT 1200
                                                      ENVIRONMENT GUEST_CPUS=1)
