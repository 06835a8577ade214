add_library(governor STATIC
    caps.c deep.c demand.c governor.c latency.c meter.c preempt.c service.c shares.c window.c)
target_link_libraries(governor PUBLIC sched)
# A square root is then one instruction, and no program needs libm.
target_compile_options(governor PRIVATE -fno-math-errno)
