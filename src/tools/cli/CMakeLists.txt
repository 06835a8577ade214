add_executable(fairverbs
    account.c capture.c counters.c doctor.c enrolment.c env.c fault.c main.c net.c net_client.c
    qos.c qos_adapter.c run.c secret.c status.c status_memory.c supervise.c swap.c swap_export.c
    swap_serve.c tenant.c terms_command.c terms_listing.c top.c watch_options.c)
target_link_libraries(fairverbs PRIVATE inspect swap_tools tools_common secret PkgConfig::PCAP)
# `run`, `swap export`, `bench` and `demo` need these.
add_dependencies(fairverbs preload swap_plugin fairverbs-bench)
