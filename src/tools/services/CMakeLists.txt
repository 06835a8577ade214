add_library(fabric STATIC fabric.c rpc_incast.c rpc_node.c)
target_link_libraries(fabric PUBLIC rpc_core)

add_library(service_suites STATIC baselines.c duet.c echo.c rpc_ends.c rpc_suite.c)
target_link_libraries(service_suites PUBLIC bench fabric rpc)
