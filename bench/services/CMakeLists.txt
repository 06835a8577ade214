add_library(service_suites STATIC
    baselines.c echo.c rma_ends.c rma_suite.c rpc_ends.c rpc_suite.c service_pair.c swap_suite.c)
target_link_libraries(service_suites PUBLIC bench_harness fabric rma rpc swap_tools)

# The example store over each transport, for bench/scripts/replicated-store and for the tests.
set(store ${PROJECT_SOURCE_DIR}/examples/replicated_store)
add_library(replicated_store OBJECT ${store}/client.c ${store}/load.c ${store}/main.c ${store}/replica.c)
foreach(transport rpc tcp)
    add_executable(store-${transport} ${store}/over_${transport}.c)
    target_link_libraries(store-${transport} PRIVATE replicated_store)
    set_target_properties(store-${transport} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
endforeach()
target_link_libraries(store-rpc PRIVATE fairverbs-rpc)
