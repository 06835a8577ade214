# The benchmarks and the demo. They are a program of their own, which `fairverbs` executes.
add_subdirectory(report)
add_subdirectory(load)
add_subdirectory(harness)
add_subdirectory(suites)
add_subdirectory(matrix)
add_subdirectory(sharing)
add_subdirectory(simulator)
add_subdirectory(services)
add_subdirectory(cli)

# A build with tests also builds the scripts' programs, so that a change cannot break them unseen.
if(BUILD_TESTING)
    add_subdirectory(programs)
else()
    add_subdirectory(programs EXCLUDE_FROM_ALL)
endif()
