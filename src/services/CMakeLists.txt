# libfairverbs-NAME, from the object library NAME and this folder's symbols.map, and all that is
# installed with it. It needs the system's libibverbs, like any verbs program.
function(add_public_library name description)
    set(library fairverbs-${name})
    set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/symbols.map)
    add_library(${library} SHARED)
    target_link_libraries(${library} PRIVATE ${name})
    target_link_options(${library} PRIVATE -Wl,--version-script=${symbols},-z,defs,-z,now)
    set_target_properties(${library} PROPERTIES
        SOVERSION 1 LINK_DEPENDS ${symbols} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
    configure_file(${PROJECT_SOURCE_DIR}/packaging/library.pc.in ${library}.pc @ONLY)

    install(TARGETS ${library} LIBRARY DESTINATION lib)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig)
    install(FILES ${PROJECT_SOURCE_DIR}/include/fairverbs/${name}.h DESTINATION include/fairverbs)
    install(FILES ${PROJECT_SOURCE_DIR}/packaging/fv_${name}.3 DESTINATION share/man/man3)
endfunction()

add_subdirectory(adapter)
add_subdirectory(datagram)
add_subdirectory(rpc)
add_subdirectory(rma)
add_subdirectory(swap)
