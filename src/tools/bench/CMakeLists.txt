add_library(bench STATIC
    # Processes.
    child.c command.c interrupt.c pair.c process.c system_calls.c
    # The programs that are run, and what is measured with them.
    experiments.c meter.c perftest.c scenario.c testbed.c ucx.c
    # Cases and their results.
    columns.c demo.c device.c gate_cases.c report.c suite.c)
target_link_libraries(bench PUBLIC abi base PkgConfig::JANSSON m)
