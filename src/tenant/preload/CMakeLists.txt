# The libc hooks. Every enrolled process loads them, so they link nothing but libc.
add_library(libc_hooks SHARED
    cm_device.c link_map.c listing.c live_files.c loader_hooks.c map_hooks.c marked_fds.c
    netlink_answer.c netlink_socket.c next.c nldev.c nldev_objects.c path_hooks.c redirect.c
    socket_hooks.c)
# Its hooks must end in tail calls, whatever the type of the build.
set_source_files_properties(loader_hooks.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
target_link_libraries(libc_hooks PRIVATE old_glibc ipc sysfs abi)
# Its calls of its own functions stay inside. ThreadSanitizer's fstat() calls __fxstat(), and ours
# would otherwise call that fstat() again. free() and realloc() are the exceptions: an allocator that
# is loaded ahead of this library supplies malloc(), and must get those blocks back.
target_link_options(libc_hooks PRIVATE -Wl,-Bsymbolic-functions
    -Wl,--export-dynamic-symbol=free,--export-dynamic-symbol=realloc
    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/versions.map -Wl,-z,defs,-z,now)
set_target_properties(libc_hooks PROPERTIES
    OUTPUT_NAME fairverbs-libc LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/versions.map)
# Other libraries' constructors call it, and in a stock program that is before the sanitizer has started.
if(FAIRVERBS_SANITIZE OR FAIRVERBS_SANITIZE_THREADS)
    target_compile_options(libc_hooks PRIVATE -fno-sanitize=address,thread)
endif()
