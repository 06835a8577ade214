find_library(SUBID_LIBRARY subid REQUIRED) # It has no pkg-config file.

add_library(daemon STATIC
    capture.c daemon.c gated_port.c injection.c listener.c ports.c registry.c stats_snapshot.c server.c
    session.c sysfs_tree.c
    # Metrics.
    exporter.c metrics.c
    # Policy.
    resources.c journal.c ledger.c minimums.c overrides.c policy.c rule_report.c state_file.c
    terms_report.c
    # Who a client is.
    caller.c cgroups.c container.c user.c
    # rdma_cm.
    cm_agent.c cm_channel.c cm_commands.c cm_delivery.c cm_id.c cm_ports.c cm_queries.c
    cm_netlink.c cm_netns.c cm_probe.c cm_route.c cm_vport.c cm_wire.c
    # Virtual networks, and the cluster.
    cluster.c gateway.c etcd_reporter.c intent_store.c net_agent.c net_commands.c networks.c
    sensitivity.c tunnel_report.c)
target_link_libraries(daemon PUBLIC etcd nic roce config PkgConfig::JANSSON PkgConfig::MICROHTTPD
                                    PkgConfig::MNL PkgConfig::SYSTEMD ${SUBID_LIBRARY})

add_executable(fairverbsd main.c)
target_link_libraries(fairverbsd PRIVATE daemon)
