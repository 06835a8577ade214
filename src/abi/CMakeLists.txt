add_library(abi STATIC client.c folder.c message.c queues.c tenant_spec.c)
target_link_libraries(abi PUBLIC sched base)
