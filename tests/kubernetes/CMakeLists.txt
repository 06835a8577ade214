# The node agent under a real cluster, and the CDI file under podman.
add_script_tests(kubernetes podman pods)

add_executable(pod_test pod_test.c)
target_link_libraries(pod_test PRIVATE kubernetes_pods PkgConfig::CMOCKA)
add_labelled_test(kubernetes.pod LABELS quick COMMAND pod_test)
