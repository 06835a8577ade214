include(old_glibc.cmake)
add_subdirectory(gate)
add_subdirectory(memory)
add_subdirectory(common)
add_subdirectory(fv0/core)
add_subdirectory(fv0/mr)
add_subdirectory(fv0/queues)
add_subdirectory(fv0/provider)
add_subdirectory(wrapper)
add_subdirectory(shim)
add_subdirectory(preload)

# The one library that LD_PRELOAD names. It has no code and needs nothing, and names the two real
# libraries as its auxiliary filters. glibc's loader loads those in its place. musl's loader, which
# could not run them, ignores filters.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(preload SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
add_dependencies(preload libc_hooks dropin)
target_compile_options(preload PRIVATE -fno-sanitize=all)
target_link_options(preload PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,noseparate-code,-z,norelro
    -Wl,@${CMAKE_CURRENT_BINARY_DIR}/filters)
# The options are in a file, because CMake cannot pass a dollar sign to the linker.
file(GENERATE OUTPUT filters CONTENT
    "--auxiliary=$ORIGIN/$<TARGET_FILE_NAME:libc_hooks> --auxiliary=$ORIGIN/$<TARGET_FILE_NAME:dropin>")
set_target_properties(preload libc_hooks dropin PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/fairverbs)
set_target_properties(preload PROPERTIES OUTPUT_NAME fairverbs-preload)

# A container's /etc/ld.so.preload. musl does not read that file, so the file names the real libraries.
# That also suits setuid programs, in which the loader refuses a filter's $ORIGIN.
file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/lib/fairverbs/ld.so.preload CONTENT
    "/opt/fairverbs/lib/$<TARGET_FILE_NAME:libc_hooks>\n/opt/fairverbs/lib/$<TARGET_FILE_NAME:dropin>\n")

# Release 0.1.0 built these files, which would shadow a program's own libibverbs.
file(GLOB outdated ${CMAKE_BINARY_DIR}/lib/fairverbs/*ibverbs.so*)
if(outdated)
    file(REMOVE ${outdated})
endif()
