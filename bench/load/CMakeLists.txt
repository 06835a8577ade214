add_library(load STATIC
    endpoint.c footprint.c load.c load_run.c oob.c plan.c requester.c responder.c snapshot.c storm.c
    worker.c)
target_link_libraries(load PUBLIC adapter bench_report Threads::Threads)
