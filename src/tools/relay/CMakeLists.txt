add_executable(fairverbs-relay main.c namespace.c pump.c tap.c)
target_link_libraries(fairverbs-relay PRIVATE tools_common inet netlink)
target_link_options(fairverbs-relay PRIVATE -Wl,--as-needed)
