add_subdirectory(gate)
add_subdirectory(memory)
add_subdirectory(shim)
add_subdirectory(preload)
