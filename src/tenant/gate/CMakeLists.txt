add_library(gate STATIC batch.c in_flight.c core.c reap.c passthrough.c post.c schedule.c turns.c)
target_link_libraries(gate PUBLIC abi sched base)
