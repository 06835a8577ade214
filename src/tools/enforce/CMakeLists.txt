add_library(enforce_command STATIC cgroup_limits.c enforce.c netlink.c vf_rates.c)
target_link_libraries(enforce_command PUBLIC tools_common PRIVATE PkgConfig::MNL)
