# What `fairverbs run` adds to verbs: rdma_cm, sysfs and --require-traffic.
include_directories(..)

add_executable(cm-sysfs sysfs.c)
target_link_libraries(cm-sysfs PRIVATE verbs_fixture)

add_executable(cm-malformed malformed.c)
target_link_libraries(cm-malformed PRIVATE verbs_fixture)

foreach(topic addresses connections namespaces scripted_peer two_ends)
    string(REPLACE _ - program cm-${topic})
    add_executable(${program} ${topic}.c ids.c)
    target_link_libraries(${program} PRIVATE verbs_fixture PkgConfig::RDMACM)
endforeach()
target_link_libraries(cm-namespaces PRIVATE ipc)
target_link_libraries(cm-scripted-peer PRIVATE roce)

add_executable(cm-without-cookies without_cookies.c)
target_link_libraries(cm-without-cookies PRIVATE base)

foreach(topic mad state_machine)
    string(REPLACE _ - program cm-${topic})
    add_executable(${program} ${topic}_test.c)
    target_link_libraries(${program} PRIVATE roce PkgConfig::CMOCKA)
    add_test(NAME cm.${topic} COMMAND ${program})
    set_tests_properties(cm.${topic} PROPERTIES LABELS quick)
endforeach()

add_script_tests(cm across namespaces rdma-cm require-traffic sysfs)

# The sanitizers are too slow under emulation.
if(NOT FAIRVERBS_SANITIZE)
    set(guest ${PROJECT_SOURCE_DIR}/tests/guest)
    add_test(NAME guest.cm_across COMMAND ${guest}/in-guest ${guest}/cm-across ${CMAKE_BINARY_DIR})
    set_tests_properties(guest.cm_across PROPERTIES LABELS guest SKIP_RETURN_CODE 77
                                                    TIMEOUT 1200)
endif()
