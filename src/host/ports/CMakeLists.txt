add_library(ports STATIC gated_port.c governor_thread.c ports.c sysfs_tree.c)
target_link_libraries(ports PUBLIC nic config)
