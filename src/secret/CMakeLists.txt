add_library(secret STATIC site_secret.c)
target_link_libraries(secret PUBLIC base PkgConfig::CRYPTO)
