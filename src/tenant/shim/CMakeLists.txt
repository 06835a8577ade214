# The drop-in libibverbs.so.1. It lies in a folder of its own, so that it shadows the system's
# library only for programs under `fairverbs run`.
set(folder ${CMAKE_BINARY_DIR}/lib/fairverbs)

list(GET IBVERBS_LINK_LIBRARIES 0 development_link)
get_filename_component(system_folder ${development_link} DIRECTORY)
set(system_library ${system_folder}/libibverbs.so.1)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${system_library})

# The loader wants every version node of the system's library from us, and each symbol in its own.
execute_process(COMMAND ${CMAKE_NM} -D --defined-only --format=just-symbols ${system_library}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
# Builds of UCX that bring a newer rdma-core need this one, which Debian 12's lacks.
if(NOT symbols MATCHES "ibv_query_port_speed@@")
    string(APPEND symbols "ibv_query_port_speed@@IBVERBS_1.16\n")
endif()
string(REGEX MATCHALL "IBVERBS_[A-Z0-9_.]+" nodes "${symbols}")
list(REMOVE_DUPLICATES nodes)
set(versions "")
foreach(node ${nodes})
    string(REGEX MATCHALL "[a-z0-9_]+@@${node}\n" members "${symbols}")
    list(TRANSFORM members REPLACE "@.*" "")
    string(APPEND versions "${node} { ${members}; };\n")
endforeach()
string(REPLACE "{ ; }" "{ }" versions "${versions}")
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")

# We take the system library's name, so we depend on it by an alias: an empty library of that name
# when linking, and a symbolic link when running.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(system_alias SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(system_alias PROPERTIES OUTPUT_NAME fairverbs-system-ibverbs)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${system_library} ${folder}/${system_ibverbs_alias} SYMBOLIC)
file(CREATE_LINK libibverbs.so.1 ${folder}/libibverbs.so SYMBOLIC)

add_library(dropin SHARED entry.c mlx5_entry.c process_hooks.c)
target_link_libraries(dropin PRIVATE gate_wrapper fv0_provider -Wl,--no-as-needed system_alias -Wl,--as-needed)
# nodelete: our threads and fork handlers must outlive a dlclose.
target_link_options(dropin PRIVATE
    -Wl,--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map,--undefined-version
    -Wl,-z,defs,-z,now,-z,nodelete)
set_target_properties(dropin PROPERTIES
    OUTPUT_NAME ibverbs SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${folder}
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
