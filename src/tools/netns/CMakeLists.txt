add_library(netns_tools STATIC attachment.c relay_start.c with_ip.c)
target_link_libraries(netns_tools PUBLIC tools_common)
