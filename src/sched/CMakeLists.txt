add_library(sched STATIC aimd.c class.c congestion.c fair.c throttle.c timely.c wheel.c)
target_link_libraries(sched PUBLIC base)
# A square root is then one instruction, and no program needs libm.
target_compile_options(sched PRIVATE -fno-math-errno)
