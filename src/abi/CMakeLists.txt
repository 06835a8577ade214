add_library(abi STATIC queues.c)
target_link_libraries(abi PUBLIC governor sched base)
