add_library(config STATIC options.c settings.c)
target_link_libraries(config PUBLIC abi base)
