add_executable(fairverbs-bench
    bench.c bench_isolation.c bench_load.c bench_suite.c demo.c main.c output.c)
target_link_libraries(fairverbs-bench PRIVATE matrix service_suites device_suites)

# Only the scripts in bench/scripts run this program, so it is not installed.
add_executable(bench-report output.c script_report.c)
target_link_libraries(bench-report PRIVATE bench_report)
set_target_properties(bench-report PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
