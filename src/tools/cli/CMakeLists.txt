add_executable(fairverbs
    account.c bench.c bench_isolation.c bench_load.c bench_suite.c capture.c counters.c demo.c
    doctor.c enrolment.c env.c fault.c main.c private_daemon.c qos.c qos_adapter.c run.c status.c
    supervise.c tenant.c terms_command.c terms_listing.c top.c watch_options.c)
target_link_libraries(fairverbs PRIVATE
    matrix inspect service_suites rma rpc bench config abi PkgConfig::PCAP)
add_dependencies(fairverbs preload) # `run` fails without it.
