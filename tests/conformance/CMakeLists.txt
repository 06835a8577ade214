# Unmodified third-party software on fv0.
add_script_tests(conformance ceph mpich perftest pingpong rdma-core ucx)

add_library(fast-clock MODULE fast_clock.c)
set_target_properties(fast-clock PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

# The scripts build the MPI programs with the compiler wrapper of the MPI under test. This target
# exists only to give clang-tidy their compile commands.
pkg_check_modules(OPEN_MPI QUIET ompi-c)
add_library(mpi_programs OBJECT EXCLUDE_FROM_ALL mpi_allreduce.c mpi_pingpong.c mpi_ring.c)
target_include_directories(mpi_programs SYSTEM PRIVATE ${OPEN_MPI_INCLUDE_DIRS})
