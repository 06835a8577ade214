# What `fairverbs run` adds to verbs: rdma_cm, sysfs and --require-traffic.
include_directories(..)

add_executable(cm-sysfs sysfs.c)
target_link_libraries(cm-sysfs PRIVATE verbs_fixture)

add_executable(cm-malformed malformed.c)
target_link_libraries(cm-malformed PRIVATE verbs_fixture)

pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
foreach(topic addresses connections)
    add_executable(cm-${topic} ${topic}.c ids.c)
    target_link_libraries(cm-${topic} PRIVATE verbs_fixture PkgConfig::RDMACM)
endforeach()

add_executable(cm-state-machine state_machine_test.c)
target_link_libraries(cm-state-machine PRIVATE roce PkgConfig::CMOCKA)
add_test(NAME cm.state_machine COMMAND cm-state-machine)
set_tests_properties(cm.state_machine PROPERTIES LABELS quick)

add_script_tests(cm rdma-cm require-traffic sysfs)
