add_library(inspect STATIC host_snapshot.c port_counters.c qp_owners.c watch_options.c)
target_link_libraries(inspect PUBLIC tools_common PRIVATE PkgConfig::MNL)
