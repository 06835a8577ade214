add_executable(fairverbs-tools capture.c main.c secret.c)
target_link_libraries(fairverbs-tools PRIVATE
    counters_command doctor_command enforce_command swap_tools top_command secret PkgConfig::PCAP)
# `swap export` has nbdkit load the plugin.
add_dependencies(fairverbs-tools swap_plugin)
