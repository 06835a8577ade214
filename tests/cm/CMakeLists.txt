# What `fairverbs run` adds to verbs: rdma_cm, sysfs and --require-traffic.
include_directories(..)

add_executable(cm-sysfs sysfs.c)
target_link_libraries(cm-sysfs PRIVATE verbs_fixture)

add_executable(cm-malformed malformed.c)
target_link_libraries(cm-malformed PRIVATE verbs_fixture)

foreach(topic addresses connections namespaces port_down scripted_peer two_ends)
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
    add_labelled_test(cm.${topic} LABELS quick COMMAND ${program})
endforeach()

add_script_tests(cm across namespaces rdma-cm require-traffic sysfs)
