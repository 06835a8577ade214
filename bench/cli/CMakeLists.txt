add_executable(fairverbs-bench
    bench.c bench_isolation.c bench_load.c bench_suite.c demo.c main.c)
target_link_libraries(fairverbs-bench PRIVATE matrix service_suites device_suites)
