add_executable(fairverbs-cni main.c)
target_link_libraries(fairverbs-cni PRIVATE netns_tools roce)
target_link_options(fairverbs-cni PRIVATE -Wl,--as-needed)
add_dependencies(fairverbs-cni fairverbs-relay)
