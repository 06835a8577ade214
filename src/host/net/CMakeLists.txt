add_library(net STATIC carriers.c changes.c field.c flows.c intent.c kernel_plan.c nat_plan.c pieces.c
    roles.c route.c route_check.c router.c router_changes.c router_compile.c rules.c slices.c table.c
    table_roles.c table_routers.c trace.c trace_roles.c)
target_link_libraries(net PUBLIC params PkgConfig::CRYPTO PkgConfig::JANSSON)
