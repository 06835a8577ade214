add_library(service_suites STATIC
    baselines.c echo.c rma_ends.c rma_suite.c rpc_ends.c rpc_suite.c service_pair.c swap_suite.c)
target_link_libraries(service_suites PUBLIC bench_harness fabric rma rpc swap_tools)
