# The tenant's libraries are loaded into programs of other distributions, so they may need no more
# than this glibc. A library that links `old_glibc` gets its symbols in versions that old.
set(oldest_glibc 2.17)

execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libc.so.6
                OUTPUT_VARIABLE libc OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_NM} -D --defined-only --format=just-symbols ${libc}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)

# glibc 2.34 merged libdl and libpthread into libc, and gave their functions new default versions.
# add_link_stub() makes a library for the linker alone, which offers those functions in their old
# library and version. Every glibc still has both.
function(add_link_stub name soversion pattern)
    string(REGEX MATCHALL "\n${pattern}[a-z_0-9]*@GLIBC_[0-9.]+" old_symbols "${symbols}")
    list(SORT old_symbols COMPARE NATURAL ORDER DESCENDING)
    foreach(symbol ${old_symbols})
        string(REGEX MATCH "([a-z_0-9]+)@GLIBC_(.*)" _ ${symbol})
        set(function ${CMAKE_MATCH_1})
        set(version ${CMAKE_MATCH_2})
        if(version VERSION_LESS_EQUAL oldest_glibc AND NOT function IN_LIST functions AND
           symbols MATCHES "\n${function}@@GLIBC_2\\.[3-9][0-9]")
            list(APPEND functions ${function})
            list(APPEND versions ${version})
            string(APPEND members_${version} " ${function};")
            string(APPEND code "void ${function}(void) {}\n")
        endif()
    endforeach()
    list(REMOVE_DUPLICATES versions)
    foreach(version ${versions})
        string(APPEND map "GLIBC_${version} {${members_${version}} };\n")
    endforeach()
    file(CONFIGURE OUTPUT ${name}.c CONTENT "${code}")
    file(CONFIGURE OUTPUT ${name}.map CONTENT "${map}")

    # It is not a CMake library, whose folder would become a run-time search path.
    set(stub ${CMAKE_CURRENT_BINARY_DIR}/${name}.stub)
    add_custom_command(OUTPUT ${stub} DEPENDS ${name}.c ${name}.map
        COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -w ${name}.c -o ${stub}
                -Wl,-soname,lib${name}.so.${soversion},--version-script=${name}.map)
    add_custom_target(${name}_stub DEPENDS ${stub})
    add_dependencies(old_glibc ${name}_stub)
    target_link_libraries(old_glibc INTERFACE -Wl,--push-state,--no-as-needed,${stub},--pop-state)
endfunction()

add_library(old_glibc_functions OBJECT ../base/os/old_glibc.c)
add_library(old_glibc_stat OBJECT ../base/os/old_glibc_stat.c)
# The compiler may add calls of libc functions after link-time optimization has discarded ours.
set_target_properties(old_glibc_functions old_glibc_stat PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
target_compile_options(old_glibc_functions PRIVATE -fno-sanitize=all)

add_library(old_glibc INTERFACE)
target_link_libraries(old_glibc INTERFACE old_glibc_functions $<TARGET_OBJECTS:old_glibc_functions>)
add_link_stub(dl 2 "dl")
add_link_stub(pthread 0 "(_*pthread|sem)_")
