add_library(gate STATIC batch.c books.c gate.c harvest.c pass.c post.c schedule.c turns.c)
target_link_libraries(gate PUBLIC abi sched base)
