add_library(sched STATIC
    caps.c class.c congestion.c fair.c governor.c meter.c preempt.c shares.c throttle.c timely.c
    wheel.c window.c)
target_link_libraries(sched PUBLIC base)
# A root is then one instruction, and nobody needs libm.
target_compile_options(sched PRIVATE -fno-math-errno)
