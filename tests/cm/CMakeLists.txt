# What `fairverbs run` adds to verbs: rdma_cm, sysfs and --require-traffic. Each function in a *.sh
# file that is named quick_* or slow_* is one test, as in tests/system.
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

foreach(topic rdma-cm require-traffic sysfs)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/${topic}.sh)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
    file(STRINGS ${script} functions REGEX "^(quick|slow)_")
    foreach(line IN LISTS functions)
        string(REGEX MATCH "^(quick|slow)_([a-z0-9_]+)" function ${line})
        set(name cm.${topic}.${CMAKE_MATCH_2})
        add_test(NAME ${name} COMMAND ${script} ${CMAKE_BINARY_DIR} ${function})
        set_tests_properties(${name} PROPERTIES LABELS ${CMAKE_MATCH_1} SKIP_RETURN_CODE 77)
    endforeach()
endforeach()
