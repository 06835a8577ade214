add_executable(fairverbs-bench
    bench.c bench_isolation.c bench_load.c bench_suite.c demo.c main.c output.c)
target_link_libraries(fairverbs-bench PRIVATE matrix sharing_suite service_suites device_suites)

# Only the scripts in bench run these programs, so they are not installed.
add_executable(bench-report output.c script_report.c)
add_executable(bench-show show_report.c)
foreach(program bench-report bench-show)
    target_link_libraries(${program} PRIVATE bench_report)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
endforeach()
