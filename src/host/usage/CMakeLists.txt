add_library(usage STATIC resources.c usage.c)
target_link_libraries(usage PUBLIC nic)
