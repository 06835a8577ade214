add_library(helper_commands STATIC capture.c secret.c)
target_link_libraries(helper_commands PUBLIC
    counters_command doctor_command swap_tools top_command secret PkgConfig::PCAP)
