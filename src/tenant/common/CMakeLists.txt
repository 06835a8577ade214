add_library(tenant_common STATIC
    bind_mw.c process.c system.c wr_builder.c)
target_link_libraries(tenant_common PUBLIC memory params abi base)
target_compile_definitions(tenant_common PRIVATE SYSTEM_IBVERBS_ALIAS="${system_ibverbs_alias}")
