add_library(net STATIC changes.c flows.c intent.c pieces.c place.c rules.c table.c trace.c)
target_link_libraries(net PUBLIC params PkgConfig::CRYPTO PkgConfig::JANSSON)
