add_library(swap_tools STATIC attach.c files.c launch.c print.c)
target_link_libraries(swap_tools PUBLIC tools_common swap)
