add_library(fv0_core STATIC
    arena.c bounce.c context.c events.c faults.c)
target_link_libraries(fv0_core PUBLIC tenant_common memory ipc)
