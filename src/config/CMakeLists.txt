add_library(config STATIC device_settings.c options.c settings.c)
target_link_libraries(config PUBLIC abi base)
