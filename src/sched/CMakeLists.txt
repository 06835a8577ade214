add_library(sched STATIC caps.c class.c fair.c governor.c meter.c preempt.c shares.c window.c)
target_link_libraries(sched PUBLIC base)
