add_library(cm STATIC
    addr.c agent.c channel.c commands.c delivery.c endpoint.c id.c netlink.c netns.c port_space.c
    probe.c queries.c remote.c route.c)
target_link_libraries(cm PUBLIC usage nic PkgConfig::MNL)
