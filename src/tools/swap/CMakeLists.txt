add_library(swap_tools STATIC attach.c files.c launch.c print.c suite.c)
target_link_libraries(swap_tools PUBLIC bench swap)
