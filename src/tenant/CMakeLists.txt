set(library_folder ${CMAKE_BINARY_DIR}/lib/fairverbs)

# add_filter_library(TARGET NAME LIBRARY...)
# Makes a library that has no code and needs nothing, and that names others as its auxiliary filters.
# glibc's loader loads those that exist, in front of the library. musl's loader ignores them.
function(add_filter_library target name)
    file(CONFIGURE OUTPUT empty.c CONTENT "")
    add_library(${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
    # The options are in a file, because CMake cannot pass a dollar sign to the linker.
    list(JOIN ARGN " --auxiliary=" filters)
    file(GENERATE OUTPUT ${target}.filters CONTENT "--auxiliary=${filters}")
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
    target_link_options(${target} PRIVATE -nostdlib -fno-sanitize=all -Wl,-z,noseparate-code,-z,norelro
        -Wl,@${CMAKE_CURRENT_BINARY_DIR}/${target}.filters)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${library_folder})
endfunction()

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

set_target_properties(libc_hooks dropin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${library_folder}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
set_property(TARGET libc_hooks dropin APPEND PROPERTY LINK_DEPENDS ${libc_stub})

# The one library that LD_PRELOAD names. A musl program, which could not load the real two, still starts.
add_filter_library(preload fairverbs-preload
    $ORIGIN/$<TARGET_FILE_NAME:libc_hooks> $ORIGIN/$<TARGET_FILE_NAME:dropin>)
add_dependencies(preload libc_hooks dropin)

# A container's /etc/ld.so.preload. musl does not read that file, so the file names the real libraries.
# That also suits setuid programs, in which the loader refuses a filter's $ORIGIN.
file(GENERATE OUTPUT ${library_folder}/ld.so.preload CONTENT
    "/opt/fairverbs/lib/$<TARGET_FILE_NAME:libc_hooks>\n/opt/fairverbs/lib/$<TARGET_FILE_NAME:dropin>\n")

# Release 0.1.0 built these files, which would shadow a program's own libibverbs.
file(GLOB outdated ${library_folder}/*ibverbs.so*)
if(outdated)
    file(REMOVE ${outdated})
endif()
