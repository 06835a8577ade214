add_executable(fairverbs
    account.c bench.c bench_isolation.c bench_load.c bench_suite.c capture.c counters.c demo.c
    doctor.c enrolment.c env.c fault.c main.c net.c net_client.c private_daemon.c qos.c qos_adapter.c run.c status.c status_memory.c
    secret.c subcommand.c supervise.c swap.c swap_export.c swap_serve.c tenant.c terms_command.c
    terms_listing.c top.c watch_options.c)
target_link_libraries(fairverbs PRIVATE
    matrix inspect service_suites swap_tools rma rpc bench config secret ipc sysfs abi PkgConfig::PCAP)
add_dependencies(fairverbs preload swap_plugin) # `run` and `swap export` need them.
