add_library(policy STATIC
    caller.c convert.c journal.c minimums.c overrides.c policy.c registry.c state_file.c)
target_link_libraries(policy PUBLIC identity ports usage PkgConfig::JANSSON)
