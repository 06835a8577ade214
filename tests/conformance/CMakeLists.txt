# Software that we did not write, on fv0.
add_script_tests(conformance ceph mpich perftest pingpong rdma-core ucx)

add_library(fast-clock MODULE fast_clock.c)
set_target_properties(fast-clock PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# Scripts build the MPI programs, each with the compiler wrapper of the MPI that it runs. This target
# only puts them before the linters.
pkg_check_modules(OPEN_MPI QUIET ompi-c)
add_library(mpi_programs OBJECT EXCLUDE_FROM_ALL mpi_pingpong.c mpi_ring.c)
target_include_directories(mpi_programs SYSTEM PRIVATE ${OPEN_MPI_INCLUDE_DIRS})
