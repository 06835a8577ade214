# The real NIC code, with network.c in place of its sockets, its clock and its random numbers.
add_library(simulated_network OBJECT network.c overlay_setup.c program.c)
target_include_directories(simulated_network PUBLIC ..)
target_link_libraries(simulated_network PUBLIC nic)
target_link_options(simulated_network PUBLIC
                    LINKER:--wrap=clock_gettime,--wrap=arc4random,--wrap=arc4random_uniform)

foreach(name transport sharing arbiter devices model replication tunnel xrc)
    add_executable(wire_${name}_test ${name}_test.c)
    target_link_libraries(wire_${name}_test PRIVATE simulated_network PkgConfig::CMOCKA)
    add_labelled_test(wire.${name} LABELS quick COMMAND wire_${name}_test)
endforeach()

foreach(name packet poller)
    add_executable(wire_${name}_test ${name}_test.c)
    target_include_directories(wire_${name}_test PRIVATE ..)
    target_link_libraries(wire_${name}_test PRIVATE nic PkgConfig::CMOCKA)
    add_labelled_test(wire.${name} LABELS quick COMMAND wire_${name}_test)
endforeach()

add_fuzz_target(packets 20000 simulated_network)
add_fuzz_target(replication 2000 simulated_network)
add_fuzz_target(rings 5000 simulated_network)
add_fuzz_target(ip 5000 simulated_network)
