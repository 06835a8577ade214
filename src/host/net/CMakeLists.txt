add_library(net STATIC carriers.c changes.c field.c flows.c intent.c pieces.c route.c router.c roles.c rules.c table.c table_roles.c
    trace.c)
target_link_libraries(net PUBLIC params PkgConfig::CRYPTO PkgConfig::JANSSON)
