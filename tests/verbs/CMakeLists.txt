# Ordinary verbs programs, run as PROGRAM DEVICE [GID_INDEX [TEST_PATTERN]]. This file runs them on
# fv0. tests/guest runs the portable programs on Soft-RoCE too, which checks their assertions.

# These programs link none of the product's code. LTO would only compile the fixture again for each.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

add_library(verbs_fixture STATIC fixture/datagram.c fixture/endpoint.c fixture/harness.c
                                 fixture/kernel.c fixture/old_key.c fixture/payload.c
                                 fixture/traffic.c fixture/usage.c)
target_include_directories(verbs_fixture PUBLIC ..)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)

add_executable(verbs-neighbour neighbour.c)
add_executable(verbs-differential differential/main.c differential/plan.c)
target_link_libraries(verbs-neighbour PRIVATE verbs_fixture)
target_link_libraries(verbs-differential PRIVATE verbs_fixture)

# These programs send large WRITEs or READs, so their tests fail unless the gate splits some.
set(LARGE_VERBS_TOPICS transfers ordering concurrency memory backlog)
set(LARGE_VERBS_TOPICS ${LARGE_VERBS_TOPICS} PARENT_SCOPE)

# Each mode but `window` and `preempt` is a command prefix, which decides the memory paths that fv0
# can use. Under `plain`, the program is an operator's, and the engine maps or copies nearly all of
# its memory.
set(prefix_plain "")
# A container's seccomp filter refuses userfaultfd.
set(prefix_confined $<TARGET_FILE:container-seccomp>)
# An older filter refuses the process_vm calls too.
set(prefix_old_seccomp ${prefix_confined} --old)
# With a thread as well, private memory of any size gets kernel copies.
set(prefix_threaded ${prefix_confined} env TEST_WITH_THREAD=1)
# For a tenant that is not an operator, shared and unaligned memory is staged.
set(prefix_non_operator env FAIRVERBS_ACCOUNT=someone)
set(prefix_unmoved env FAIRVERBS_MOVE_PAGES=off)
# The model of a NIC's timing holds requests and completions back, and the engine sleeps meanwhile.
set(prefix_modelled "")
set(flags_modelled --link-delay 100us --link-message-rate 2M/s --qp-message-rate 1M/s --qp-cache 64)

# add_verbs_test(TOPIC MODE [LABEL]...)
function(add_verbs_test topic mode)
    if(mode MATCHES "^(window|preempt)$")
        set(expectation unchecked)
        if(topic IN_LIST LARGE_VERBS_TOPICS)
            set(expectation shaped)
        endif()
        set(command ${CMAKE_CURRENT_SOURCE_DIR}/beside-neighbour ${CMAKE_BINARY_DIR} ${mode}
                    ${expectation} verbs-${topic} fv0)
    elseif(DEFINED prefix_${mode})
        set(command ${prefix_${mode}} ${PROJECT_SOURCE_DIR}/tests/with-daemon
                    $<TARGET_FILE_DIR:fairverbsd> ${flags_${mode}} -- $<TARGET_FILE:verbs-${topic}> fv0)
    else()
        message(FATAL_ERROR "verbs.${topic} has the unknown mode '${mode}'")
    endif()
    string(REPLACE .plain. . name verbs.${mode}.${topic})
    add_labelled_test(${name} LABELS ${ARGN} COMMAND ${command})
endfunction()

# add_verbs_topic(TOPIC MODE[:LABEL]...)
# Builds TOPIC.c, and adds the test verbs.MODE.TOPIC for each mode, or verbs.TOPIC for `plain`.
function(add_verbs_topic topic)
    add_executable(verbs-${topic} ${topic}.c)
    target_link_libraries(verbs-${topic} PRIVATE verbs_fixture)
    foreach(entry IN LISTS ARGN)
        string(REPLACE : ";" mode_and_labels ${entry})
        add_verbs_test(${topic} ${mode_and_labels})
    endforeach()
endfunction()

add_verbs_topic(transfers       plain:quick window:unsanitized preempt:unsanitized
                                non_operator threaded)
add_verbs_topic(ordering        plain:quick window preempt non_operator threaded modelled)
add_verbs_topic(concurrency     plain:quick window preempt:long:unsanitized non_operator threaded)
add_verbs_topic(own_queues      window:long preempt)
add_verbs_topic(protection      plain:quick window preempt non_operator old_seccomp)
add_verbs_topic(errors          plain:quick window preempt non_operator modelled:long)
add_verbs_topic(objects         plain:quick window preempt)
add_verbs_topic(states          plain:quick window:quick preempt modelled)
add_verbs_topic(events          plain:quick window preempt modelled:long)
add_verbs_topic(memory          plain:quick window preempt confined non_operator unmoved)
add_verbs_topic(remapping       plain:quick window preempt confined non_operator unmoved)
add_verbs_topic(backlog         plain:quick window:quick preempt:quick non_operator modelled)
add_verbs_topic(optional        plain:quick window preempt)
add_verbs_topic(datagrams       plain:quick window preempt non_operator threaded modelled)
add_verbs_topic(multicast       plain:quick window preempt)
add_verbs_topic(unreliable      plain:quick window preempt non_operator)
add_verbs_topic(shared_receives plain:quick window preempt non_operator)
add_verbs_topic(xrc             plain:quick window preempt non_operator modelled:long)
add_verbs_topic(placement       plain:quick window preempt non_operator modelled:long)
add_verbs_topic(atomics         plain:quick window preempt non_operator modelled:long)
add_verbs_topic(windows         plain:quick window preempt non_operator threaded modelled:long)
add_verbs_topic(completions     plain:quick window preempt)
add_verbs_topic(pauses          plain:quick window preempt non_operator)
add_verbs_topic(domains         plain:quick window preempt:unsanitized non_operator)
add_verbs_topic(on_demand       plain window:unsanitized confined non_operator unmoved:long)
add_verbs_topic(staging         plain:quick window preempt modelled old_seccomp)
add_verbs_topic(failed_calls    plain:quick window preempt)

# These topics concern registered memory, which the gate does not touch.
add_verbs_topic(stale_keys      plain confined:long non_operator:long unmoved:long)
add_verbs_topic(freed_blocks    plain confined:long non_operator:long unmoved:long)
add_verbs_topic(advice          plain confined:long non_operator:long unmoved:long)
add_verbs_topic(forking         plain:quick confined non_operator unmoved)
add_verbs_topic(races           plain confined non_operator unmoved)
add_verbs_topic(registration    plain:quick confined non_operator unmoved)
add_verbs_topic(dmabuf          plain:quick)
add_verbs_topic(posting         plain:quick confined non_operator unmoved old_seccomp)

add_library(verbs-plugin MODULE plugin.c)
add_dependencies(verbs-stale_keys verbs-plugin)
target_compile_definitions(verbs-stale_keys PRIVATE PLUGIN_PATH="$<TARGET_FILE:verbs-plugin>")
target_link_libraries(verbs-stale_keys PRIVATE ${CMAKE_DL_LIBS})

# This program depends on how fv0 shares its queues, so it is not an ordinary verbs program.
add_verbs_topic(scribbled plain:quick)
target_sources(verbs-scribbled PRIVATE ../system/scribble.c)
