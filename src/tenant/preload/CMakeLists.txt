# Loaded into every process under `fairverbs run`, so it links nothing but libc.
add_library(preload SHARED
    cm_device.c listing.c live_files.c map_hooks.c next.c path_hooks.c redirect.c)
target_link_libraries(preload PRIVATE ipc sysfs abi)
# Its calls of its own functions stay inside. ThreadSanitizer's fstat() calls __fxstat(), and ours
# would otherwise call that fstat() again. free() and realloc() are the exceptions: an allocator that
# is loaded ahead of this library supplies malloc(), and must get those blocks back.
target_link_options(preload PRIVATE -Wl,-Bsymbolic-functions
    -Wl,--export-dynamic-symbol=free,--export-dynamic-symbol=realloc
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map -Wl,-z,defs,-z,now)
set_target_properties(preload PROPERTIES
    OUTPUT_NAME fairverbs-preload LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/fairverbs
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
# Other libraries' constructors call it, and in a stock program that is before the sanitizer has started.
if(FAIRVERBS_SANITIZE OR FAIRVERBS_SANITIZE_THREADS)
    target_compile_options(preload PRIVATE -fno-sanitize=address,thread)
endif()
