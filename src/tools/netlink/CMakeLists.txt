add_library(netlink STATIC netlink.c)
target_link_libraries(netlink PUBLIC base PkgConfig::MNL)
