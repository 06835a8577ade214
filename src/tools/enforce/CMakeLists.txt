add_library(enforce_command STATIC cgroup_limits.c enforce.c vf_rates.c)
target_link_libraries(enforce_command PUBLIC tools_common PRIVATE netlink)
