add_library(abi STATIC
    client.c devices.c document.c fault.c folder.c message.c network.c perf_variables.c queues.c
    marking.c qos.c shared_memory.c status.c real_port.c tenant_limits.c tenant_spec.c terms.c)
target_link_libraries(abi PUBLIC sched base)
