add_library(bench STATIC
    # Processes.
    child.c command.c interrupt.c pair.c process.c system_calls.c
    # The programs that are run, and what is measured with them.
    experiments.c load_run.c meter.c perftest.c scenario.c snapshot.c testbed.c ucx.c
    # Cases.
    demo.c device.c gate_cases.c qp_scale.c suite.c
    # Their results.
    columns.c page.c plot.c report.c)
target_compile_definitions(bench PRIVATE IBVERBS_VERSION="${IBVERBS_VERSION}")
target_link_libraries(bench PUBLIC load ipc sysfs abi base PkgConfig::JANSSON m)
