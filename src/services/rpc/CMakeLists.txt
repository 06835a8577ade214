add_library(rpc_core STATIC call.c client.c core.c pool.c request.c server.c session.c transfer.c)
target_link_libraries(rpc_core PUBLIC sched)

add_library(rpc OBJECT rpc.c workers.c)
target_link_libraries(rpc PUBLIC rpc_core datagram Threads::Threads)
add_public_library(rpc "Remote procedure calls over verbs datagrams")
