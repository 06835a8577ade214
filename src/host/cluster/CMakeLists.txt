add_library(cluster STATIC
    cluster.c cluster_status.c datapath.c etcd_reporter.c gateway.c gateway_proxies.c
    intent_store.c multicast_socket.c net_agent.c net_commands.c
    networks.c piece_store.c role_report.c
    sensitive_ports.c slice_store.c tunnel_report.c)
target_link_libraries(cluster PUBLIC report policy etcd)
