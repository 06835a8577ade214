add_library(params STATIC
    fault.c gate_variables.c marking.c network.c perf_variables.c process_variables.c
    qos.c tenant_limits.c tenant_spec.c terms.c virtual_function.c)
target_link_libraries(params PUBLIC abi)
