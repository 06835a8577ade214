add_library(fv0_mr STATIC
    backing.c dmabuf.c map_thread.c mr.c mr_map.c prefetch.c register.c staging.c)
target_link_libraries(fv0_mr PUBLIC fv0_core)
