add_library(tenant_common STATIC
    bind_mw.c loaded.c object_set.c process.c system.c wr_builder.c)
target_link_libraries(tenant_common PUBLIC memory params abi base)
