# Tests against the kernel's Soft-RoCE. Each test boots one emulated guest.

# add_guest_test(NAME CPUS SCRIPT [ARGUMENT]...)
function(add_guest_test name cpus script)
    add_labelled_test(guest.${name} LABELS guest
                      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest
                              ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${CMAKE_BINARY_DIR} ${ARGN})
    set_tests_properties(guest.${name} PROPERTIES ENVIRONMENT GUEST_CPUS=${cpus})
endfunction()

foreach(topic transfers ordering concurrency protection errors objects states events memory
              remapping backlog optional)
    # Only fv0 treats the kinds of memory differently, so one combination is enough here.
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

# The first test shows that the assertions of tests/verbs hold on a kernel device. Those programs
# yield while they wait, so a second emulated CPU would only spin.
add_guest_test(verbs 1 on-soft-roce ${bare_parts})
add_guest_test(gated_verbs 1 on-soft-roce ${gated_parts})
add_guest_test(gate 2 on-soft-roce only_counted late_loaders stock_utilities stock_perftest
               ucx_with_no_device_list daemon_dies_and_returns restart_keeps_policy policy matrix)

# fv0 against Soft-RoCE. These guests have one CPU, because two CPUs reorder Soft-RoCE's packets on a
# veth, and Soft-RoCE sometimes stalls when it retransmits. Tests with short timeouts are left out,
# because an emulated daemon may miss them.
add_guest_test(verbs_across 1 verbs-across
               "verbs transfers */aligned" "verbs ordering */shared" "verbs protection"
               "verbs errors *receive*" "verbs errors failure_*"
               "verbs optional atomics_*" "verbs optional window_*"
               "verbs datagrams lists_*/aligned" "verbs datagrams every_size_*/aligned"
               "verbs unreliable sends_and_writes_*/aligned"
               "perftest ib_write_bw RC 65536" "perftest ib_send_bw RC 65536"
               "perftest ib_read_bw RC 65536" "perftest ib_atomic_bw RC 8"
               "perftest ib_write_bw UC 8192" "perftest ib_send_bw UD 1024")
add_guest_test(enforcing 1 enforcing)
add_guest_test(beside_fv0 1 on-soft-roce netlink_beside_fv0 dmabuf_on_fv0)
add_guest_test(inspect_across 1 inspect-across)
add_guest_test(networks_across 1 networks-across)

add_guest_test(cm_across 2 cm-across)

add_labelled_test(guest.swap_cgroups LABELS guest
                  COMMAND ${PROJECT_SOURCE_DIR}/tests/swap/beside-server ${CMAKE_BINARY_DIR}
                          ${PROJECT_SOURCE_DIR}/tests/swap/cgroups-in-guest.sh)
