# The verbs library. It is preloaded in front of whichever libibverbs the program brings, and links
# none itself.
add_library(dropin SHARED
    device_entry.c entry.c lookup.c memory_entry.c mlx5_entry.c process_hooks.c)
target_link_libraries(dropin PRIVATE old_glibc old_glibc_stat gate_wrapper fv0_provider)
# nodelete: our threads and fork handlers must outlive a dlclose.
target_link_options(dropin PRIVATE
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map -Wl,-z,defs,-z,now,-z,nodelete)
set_target_properties(dropin PROPERTIES
    OUTPUT_NAME fairverbs-verbs LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
