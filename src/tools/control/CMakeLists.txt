add_library(control_commands STATIC
    account.c binding.c fault.c net.c net_attach.c net_output.c qos.c qos_adapter.c status.c
    status_memory.c tenant.c terms_command.c terms_listing.c)
target_link_libraries(control_commands PUBLIC netns_tools tools_common)
