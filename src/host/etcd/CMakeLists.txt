add_library(etcd STATIC etcd.c keys.c)
target_link_libraries(etcd PUBLIC base PkgConfig::CRYPTO PkgConfig::CURL PkgConfig::JANSSON)
