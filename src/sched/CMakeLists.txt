add_library(sched STATIC class.c fair.c)
target_link_libraries(sched PUBLIC base)
