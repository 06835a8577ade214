add_library(cluster STATIC
    cluster.c etcd_reporter.c gateway.c intent_store.c net_agent.c net_commands.c networks.c
    sensitive_ports.c tunnel_report.c)
target_link_libraries(cluster PUBLIC report policy etcd)
