# The tenant's libraries are loaded into programs of other distributions, so they may need no more than
# this glibc. A library that links `old_glibc` gets libc's symbols in versions that old, and stand-ins for
# the functions that came later.
set(oldest_glibc 2.17)

# The linker takes the first libc.so.6 that it meets. The stub is no CMake library, because the folder of
# such a library would become a run-time search path.
set(libc_stub ${CMAKE_CURRENT_BINARY_DIR}/libc.stub)
add_custom_command(OUTPUT ${libc_stub} DEPENDS ${PROJECT_SOURCE_DIR}/scripts/make-libc-stub
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/make-libc-stub ${CMAKE_C_COMPILER} ${oldest_glibc} ${libc_stub})
add_custom_target(libc_stub DEPENDS ${libc_stub})

add_library(old_glibc_functions OBJECT ../base/os/old_glibc.c)
add_library(old_glibc_stat OBJECT ../base/os/old_glibc_stat.c)
# The compiler may add calls of libc functions after link-time optimization has discarded ours.
set_target_properties(old_glibc_functions old_glibc_stat PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(old_glibc_functions PRIVATE -fno-sanitize=all)

# Before glibc 2.34, some of those symbols were in libdl and libpthread. A minimal image of a later glibc has
# neither file, and a missing dependency would stop every program. As auxiliary filters they are optional.
# Filters come before their library in the search order, so they belong to a library that comes last.
add_filter_library(old_glibc_parts fairverbs-glibc libdl.so.2 libpthread.so.0)

add_library(old_glibc INTERFACE)
add_dependencies(old_glibc libc_stub)
target_link_libraries(old_glibc INTERFACE $<TARGET_OBJECTS:old_glibc_functions>
    -Wl,--push-state,--no-as-needed old_glibc_parts -Wl,${libc_stub},--pop-state)
