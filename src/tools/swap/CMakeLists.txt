add_library(swap_tools STATIC attach.c export.c files.c launch.c print.c resume.c serve.c swap.c)
target_link_libraries(swap_tools PUBLIC tools_common swap PkgConfig::SYSTEMD)
