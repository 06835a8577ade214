add_library(tools_common STATIC
    background.c child.c columns.c command.c daemon_json.c interrupt.c json_output.c operands.c
    private_daemon.c subcommand.c)
target_link_libraries(tools_common PUBLIC config ipc sysfs PkgConfig::JANSSON m)
