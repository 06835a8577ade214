add_executable(fairverbs
    bench.c capture.c demo.c fault.c main.c private_daemon.c run.c status.c supervise.c)
target_link_libraries(fairverbs PRIVATE bench config abi PkgConfig::PCAP)
add_dependencies(fairverbs preload) # `run` fails without it.
