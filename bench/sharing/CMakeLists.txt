add_library(sharing_suite STATIC cases.c tenants.c)
target_link_libraries(sharing_suite PUBLIC matrix)
