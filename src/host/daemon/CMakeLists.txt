add_executable(fairverbsd
    gated_port.c listener.c main.c ports.c registry.c roll_call.c server.c session.c
    sysfs_tree.c)
target_link_libraries(fairverbsd PRIVATE nic config)
