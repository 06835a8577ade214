add_library(load STATIC
    demand.c load.c meeting.c plan.c requester.c responder.c station.c storm.c worker.c)
target_link_libraries(load PUBLIC adapter Threads::Threads)
