add_library(policy STATIC
    account_check.c binding_watch.c bindings.c caller.c change.c convert.c journal.c minimums.c
    overrides.c policy.c registry.c reload.c state_file.c)
target_link_libraries(policy PUBLIC identity ports usage PkgConfig::JANSSON)
