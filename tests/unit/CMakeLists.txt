foreach(name heap histogram interval_tree stopwatch table units json_text log output_relay fair class governor timely wheel delay_line settings tenant_spec terms message site_secret)
    add_executable(${name}_test ${name}_test.c)
    target_link_libraries(${name}_test PRIVATE config ipc secret PkgConfig::CMOCKA PkgConfig::JANSSON Threads::Threads)
    add_labelled_test(unit.${name} LABELS quick COMMAND ${name}_test)
endforeach()

add_executable(simulation_test simulation_test.c simulation/nic.c simulation/process.c
                               simulation/simulation.c)
target_link_libraries(simulation_test PRIVATE gate PkgConfig::CMOCKA)
add_labelled_test(unit.simulation LABELS quick unsanitized COMMAND simulation_test)

add_executable(verdicts_test verdicts_test.c)
target_link_libraries(verdicts_test PRIVATE matrix PkgConfig::CMOCKA)
add_labelled_test(unit.verdicts LABELS quick COMMAND verdicts_test)
