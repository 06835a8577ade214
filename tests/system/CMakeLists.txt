# The commands, the daemon and the drop-in on one host, tested from outside.
include_directories(..)

add_executable(system-tenant tenant.c scribble.c)
add_executable(system-netlink netlink.c)
add_executable(system-unsupported unsupported.c)
add_executable(system-malformed malformed.c)
add_executable(system-other-version other_version.c)
add_executable(system-stream stream.c)
add_executable(system-cross-channel cross_channel.c)
add_executable(system-late-loader late_loader.c)
add_executable(system-injected injected.c)
add_executable(system-limited limited.c)
add_executable(system-packet-faults packet_faults.c)
add_executable(system-captured captured.c)
add_executable(system-accounted accounted.c)
add_executable(system-rival rival.c)
add_executable(system-holder holder.c)
add_executable(system-descriptors descriptors.c)
target_link_libraries(system-descriptors PRIVATE PkgConfig::RDMACM PkgConfig::IBVERBS)
target_link_libraries(system-holder PRIVATE verbs_fixture)
target_link_libraries(system-accounted PRIVATE verbs_fixture)
target_link_libraries(system-rival PRIVATE verbs_fixture ipc)
target_link_libraries(system-packet-faults PRIVATE verbs_fixture)
target_link_libraries(system-captured PRIVATE verbs_fixture)
target_link_libraries(system-injected PRIVATE verbs_fixture)
target_link_libraries(system-limited PRIVATE verbs_fixture)
target_link_libraries(system-tenant PRIVATE verbs_fixture)
target_link_libraries(system-netlink PRIVATE verbs_fixture)
target_link_libraries(system-unsupported PRIVATE verbs_fixture)
target_link_libraries(system-malformed PRIVATE ipc PkgConfig::CMOCKA)
target_link_libraries(system-other-version PRIVATE ipc)
target_link_libraries(system-stream PRIVATE verbs_fixture)
target_link_libraries(system-cross-channel PRIVATE verbs_fixture)
target_link_libraries(system-late-loader PRIVATE ${CMAKE_DL_LIBS})

add_library(count-allocations MODULE count_allocations.c)
set_target_properties(count-allocations PROPERTIES
    PREFIX "" C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_script_tests(system bench-run bindings commands configuration containers counters daemon data-path
                 descriptors devices doctor drop-in enforce env
                 faults gate gate-sharing injection install journal load matrix memory-paths metrics names
                 policy qos rdma-tool scripts settings sharing stock-programs top users)

add_fuzz_target(control 1000 daemon)
add_fuzz_target(files 10000 daemon)
target_link_libraries(fuzzed_files PUBLIC matrix)
