add_library(fabric STATIC fabric.c rma_incast.c rma_node.c rpc_incast.c rpc_node.c)
target_link_libraries(fabric PUBLIC rma_core rpc_core)
