add_library(device_suites STATIC demo.c device.c experiments.c gate_cases.c qp_scale.c)
target_link_libraries(device_suites PUBLIC bench_harness load)
