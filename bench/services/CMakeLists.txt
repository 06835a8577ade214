add_library(fabric STATIC fabric.c rma_incast.c rma_node.c rpc_incast.c rpc_node.c)
target_link_libraries(fabric PUBLIC rma_core rpc_core)

add_library(service_suites STATIC
    baselines.c duet.c echo.c rma_ends.c rma_suite.c rpc_ends.c rpc_suite.c swap_suite.c)
target_link_libraries(service_suites PUBLIC bench fabric rma rpc swap_tools)
