add_library(bench_harness STATIC
    pair.c perftest.c process_usage.c sampler.c scenario.c suite.c system_calls.c testbed.c ucx.c)
target_link_libraries(bench_harness PUBLIC bench_report)
