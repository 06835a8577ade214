add_library(sysfs STATIC devices.c real_port.c)
target_link_libraries(sysfs PUBLIC abi)
