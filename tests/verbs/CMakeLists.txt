# Ordinary verbs programs, run as PROGRAM DEVICE [GID_INDEX [TEST_PATTERN]]. They run on fv0 from
# here, and on Soft-RoCE from tests/guest, which shows that what they assert is right.
add_library(verbs_fixture STATIC fixture/endpoint.c fixture/harness.c fixture/payload.c
                                 fixture/traffic.c)
target_link_libraries(verbs_fixture PUBLIC PkgConfig::IBVERBS PkgConfig::CMOCKA Threads::Threads)

foreach(topic transfers ordering concurrency protection errors objects states events memory
              remapping)
    add_executable(verbs-${topic} ${topic}.c)
    target_link_libraries(verbs-${topic} PRIVATE verbs_fixture)
    list(APPEND VERBS_TEST_PROGRAMS $<TARGET_FILE:verbs-${topic}>)
    add_test(NAME verbs.${topic}
             COMMAND ${CMAKE_SOURCE_DIR}/tests/with-daemon $<TARGET_FILE_DIR:fairverbsd> --
                     $<TARGET_FILE:verbs-${topic}> fv0)
    set_tests_properties(verbs.${topic} PROPERTIES LABELS quick TIMEOUT 300)
endforeach()

set(VERBS_TEST_PROGRAMS ${VERBS_TEST_PROGRAMS} PARENT_SCOPE)
