# The benchmarks and the demo. They are a program of their own, which `fairverbs` executes.
add_subdirectory(load)
add_subdirectory(harness)
add_subdirectory(suites)
add_subdirectory(matrix)
add_subdirectory(simulator)
add_subdirectory(services)
add_subdirectory(cli)
add_subdirectory(programs)
