# Ordinary verbs programs, run as PROGRAM DEVICE [GID_INDEX [TEST_PATTERN]]. They run on fv0 from
# here, and on Soft-RoCE from tests/guest, which shows that what they assert is right.
add_library(verbs_fixture STATIC fixture/datagram.c fixture/endpoint.c fixture/harness.c
                                 fixture/kernel.c fixture/old_key.c fixture/payload.c
                                 fixture/traffic.c fixture/usage.c)
target_include_directories(verbs_fixture PUBLIC ..)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)

add_executable(verbs-neighbour neighbour.c)
add_executable(verbs-differential differential/main.c differential/plan.c)
target_link_libraries(verbs-neighbour PRIVATE verbs_fixture)
target_link_libraries(verbs-differential PRIVATE verbs_fixture)

set(VERBS_TOPICS transfers ordering concurrency protection errors objects states events memory
                 remapping backlog optional)
# These run on fv0 only.
set(FV0_TOPICS datagrams multicast unreliable shared_receives atomics windows completions pauses
               staging)
# These send large WRITEs or READs on fv0, so a gate must split them.
set(LARGE_VERBS_TOPICS transfers ordering concurrency memory backlog)
set(quick_gated_topics states events backlog)

foreach(topic IN LISTS VERBS_TOPICS FV0_TOPICS)
    add_executable(verbs-${topic} ${topic}.c)
    target_link_libraries(verbs-${topic} PRIVATE verbs_fixture)
    add_test(NAME verbs.${topic}
             COMMAND ${CMAKE_SOURCE_DIR}/tests/with-daemon $<TARGET_FILE_DIR:fairverbsd> --
                     $<TARGET_FILE:verbs-${topic}> fv0)
    set_tests_properties(verbs.${topic} PROPERTIES LABELS quick TIMEOUT 300)

    set(expectation unchecked)
    if(topic IN_LIST LARGE_VERBS_TOPICS)
        set(expectation shaped)
    endif()
    foreach(mode window preempt)
        add_test(NAME verbs.${mode}.${topic}
                 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/beside-neighbour ${CMAKE_BINARY_DIR} ${mode}
                         ${expectation} verbs-${topic} fv0)
        if(topic IN_LIST quick_gated_topics)
            set_tests_properties(verbs.${mode}.${topic} PROPERTIES LABELS quick)
        endif()
    endforeach()
endforeach()

# These are about registered memory, which the gate does not touch. They run on fv0 only.
set(memory_topics stale_keys freed_blocks advice forking races registration posting)
foreach(topic IN LISTS memory_topics)
    add_executable(verbs-${topic} ${topic}.c)
    target_link_libraries(verbs-${topic} PRIVATE verbs_fixture)
    add_test(NAME verbs.${topic}
             COMMAND ${CMAKE_SOURCE_DIR}/tests/with-daemon $<TARGET_FILE_DIR:fairverbsd> --
                     $<TARGET_FILE:verbs-${topic}> fv0)
    set_tests_properties(verbs.${topic} PROPERTIES LABELS quick TIMEOUT 300)
endforeach()

add_library(verbs-plugin MODULE plugin.c)
add_dependencies(verbs-stale_keys verbs-plugin)
target_compile_definitions(verbs-stale_keys PRIVATE PLUGIN_PATH="$<TARGET_FILE:verbs-plugin>")
target_link_libraries(verbs-stale_keys PRIVATE ${CMAKE_DL_LIBS})

# Each of these commands takes from fv0 some of its ways to reach a program's memory.
set(confined_prefix $<TARGET_FILE:container-seccomp>)
set(non_operator_prefix env FAIRVERBS_ACCOUNT=someone)
set(unmoved_prefix env FAIRVERBS_MOVE_PAGES=off)
foreach(setting confined non_operator unmoved)
    foreach(topic memory remapping ${memory_topics})
        add_test(NAME verbs.${setting}.${topic}
                 COMMAND ${${setting}_prefix} ${CMAKE_SOURCE_DIR}/tests/with-daemon
                         $<TARGET_FILE_DIR:fairverbsd> -- $<TARGET_FILE:verbs-${topic}> fv0)
        set_tests_properties(verbs.${setting}.${topic} PROPERTIES TIMEOUT 300)
    endforeach()
endforeach()

# For an operator, the engine maps or copies nearly everything itself. A tenant that is none has its
# shared and its unaligned memory staged.
foreach(topic transfers ordering concurrency protection errors backlog datagrams unreliable
              shared_receives atomics windows pauses)
    add_test(NAME verbs.non_operator.${topic}
             COMMAND ${non_operator_prefix} ${CMAKE_SOURCE_DIR}/tests/with-daemon
                     $<TARGET_FILE_DIR:fairverbsd> -- $<TARGET_FILE:verbs-${topic}> fv0)
endforeach()

# With a thread in a container, private memory of any size gets kernel copies.
foreach(topic transfers ordering concurrency datagrams windows)
    add_test(NAME verbs.threaded.${topic}
             COMMAND ${confined_prefix} env TEST_WITH_THREAD=1 ${CMAKE_SOURCE_DIR}/tests/with-daemon
                     $<TARGET_FILE_DIR:fairverbsd> -- $<TARGET_FILE:verbs-${topic}> fv0)
endforeach()

# This one knows fv0's shared memory.
add_executable(verbs-scribbled scribbled.c ../system/scribble.c)
target_link_libraries(verbs-scribbled PRIVATE verbs_fixture)
add_test(NAME verbs.scribbled
         COMMAND ${CMAKE_SOURCE_DIR}/tests/with-daemon $<TARGET_FILE_DIR:fairverbsd> --
                 $<TARGET_FILE:verbs-scribbled> fv0)
set_tests_properties(verbs.scribbled PROPERTIES LABELS quick TIMEOUT 300)

set(VERBS_TOPICS ${VERBS_TOPICS} PARENT_SCOPE)
set(LARGE_VERBS_TOPICS ${LARGE_VERBS_TOPICS} PARENT_SCOPE)
