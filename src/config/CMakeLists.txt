add_library(config STATIC
    binding_file.c cluster_settings.c device_settings.c file.c ini_file.c operators.c options.c
    port_timing.c rulebook.c settings.c)
target_link_libraries(config PUBLIC sysfs params base PkgConfig::INIH PkgConfig::JANSSON)
