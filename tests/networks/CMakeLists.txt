# Virtual networks, and the cluster.
add_executable(networks-probe probe.c)
target_link_libraries(networks-probe PRIVATE verbs_fixture)

add_executable(networks-member member.c)
target_include_directories(networks-member PRIVATE ..)
target_link_libraries(networks-member PRIVATE params roce PkgConfig::IBVERBS)

add_executable(networks_test networks_test.c)
target_include_directories(networks_test PRIVATE ..)
target_link_libraries(networks_test PRIVATE net roce PkgConfig::CMOCKA)
add_labelled_test(networks.unit LABELS quick COMMAND networks_test)

add_executable(routers_test routers_test.c)
target_include_directories(routers_test PRIVATE ..)
target_link_libraries(routers_test PRIVATE net PkgConfig::CMOCKA)
add_labelled_test(networks.routers.unit LABELS quick COMMAND routers_test)

add_executable(slices_test slices_test.c)
target_include_directories(slices_test PRIVATE ..)
target_link_libraries(slices_test PRIVATE net PkgConfig::CMOCKA)
add_labelled_test(networks.slices LABELS quick COMMAND slices_test)

add_executable(inet_test inet_test.c)
target_include_directories(inet_test PRIVATE ..)
target_link_libraries(inet_test PRIVATE inet PkgConfig::CMOCKA)
add_labelled_test(networks.inet LABELS quick COMMAND inet_test)

add_executable(kernel_plan_test kernel_plan_test.c)
target_include_directories(kernel_plan_test PRIVATE ..)
target_link_libraries(kernel_plan_test PRIVATE net PkgConfig::CMOCKA)
add_labelled_test(networks.kernel_plan LABELS quick COMMAND kernel_plan_test)

add_script_tests(networks kernel intent ip ip-namespaces ip-programs traffic tunnels roles cluster routers nat)
add_fuzz_target(intent 5000 net)
target_include_directories(fuzzed_intent PRIVATE ..)
target_link_libraries(fuzzed_intent PUBLIC roce)
add_fuzz_target(etcd 2000 daemon)
target_include_directories(fuzzed_etcd PRIVATE ..)
