add_library(bench_report STATIC page.c plot.c report.c report_json.c)
target_compile_definitions(bench_report PRIVATE IBVERBS_VERSION="${IBVERBS_VERSION}")
target_link_libraries(bench_report PUBLIC tools_common)
