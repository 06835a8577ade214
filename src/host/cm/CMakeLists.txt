add_library(cm STATIC
    addr.c agent.c channel.c commands.c delivery.c id.c netlink.c netns.c ports.c probe.c queries.c route.c
    vport.c wire.c)
target_link_libraries(cm PUBLIC usage nic PkgConfig::MNL)
