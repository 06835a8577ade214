add_library(tools_common STATIC
    child.c columns.c command.c daemon_json.c interrupt.c json_output.c page.c plot.c private_daemon.c report.c subcommand.c)
target_compile_definitions(tools_common PRIVATE IBVERBS_VERSION="${IBVERBS_VERSION}")
target_link_libraries(tools_common PUBLIC config ipc sysfs PkgConfig::JANSSON m)
