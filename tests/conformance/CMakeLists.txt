# Software that we did not write, on fv0.
add_script_tests(conformance perftest pingpong rdma-core ucx)

add_library(hasty-clock MODULE hasty_clock.c)
set_target_properties(hasty-clock PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
