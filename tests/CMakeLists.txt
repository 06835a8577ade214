set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_subdirectory(unit)
add_subdirectory(verbs)
add_subdirectory(guest)
add_subdirectory(system)
add_subdirectory(cm)
