add_library(gate STATIC
    batch.c core.c cq.c in_flight.c passthrough.c post.c reap.c schedule.c turns.c)
target_link_libraries(gate PUBLIC abi sched base)
