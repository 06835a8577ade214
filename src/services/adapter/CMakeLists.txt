add_library(adapter STATIC adapter.c address.c memory.c)
target_link_libraries(adapter PUBLIC base PkgConfig::IBVERBS PkgConfig::RDMACM)
