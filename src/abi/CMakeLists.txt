add_library(abi STATIC
    fault.c marking.c network.c perf_variables.c qos.c queues.c tenant_limits.c tenant_spec.c
    terms.c)
target_link_libraries(abi PUBLIC governor sched base)
