add_executable(fairverbs
    account.c bench.c bench_device.c bench_isolation.c bench_load.c capture.c demo.c fault.c main.c
    private_daemon.c qos.c qos_adapter.c run.c status.c supervise.c tenant.c terms_command.c
    terms_listing.c)
target_link_libraries(fairverbs PRIVATE matrix bench config abi PkgConfig::PCAP)
add_dependencies(fairverbs preload) # `run` fails without it.
