add_library(bench STATIC
    # Processes.
    pair.c process.c system_calls.c
    # The programs that are run, and what is measured with them.
    experiments.c load_run.c meter.c perftest.c scenario.c snapshot.c testbed.c ucx.c
    # Cases.
    demo.c device.c gate_cases.c qp_scale.c suite.c)
target_link_libraries(bench PUBLIC load tools_common)
