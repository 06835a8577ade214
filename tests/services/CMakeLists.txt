# The libraries: their cores on virtual time, and then the shared libraries on a device.
add_library(rpc_world STATIC rpc_world.c)
target_include_directories(rpc_world PUBLIC ..)
target_link_libraries(rpc_world PUBLIC fabric)
add_fuzz_target(rpc 3000 rpc_world)

foreach(name pool rpc_core)
    add_executable(${name}_test ${name}_test.c)
    target_link_libraries(${name}_test PRIVATE rpc_world PkgConfig::CMOCKA)
    add_test(NAME services.${name} COMMAND ${name}_test)
    set_tests_properties(services.${name} PROPERTIES LABELS quick)
endforeach()

add_executable(services-rpc rpc_local.c)
add_executable(services-rpc-peer rpc_peer.c)
foreach(program services-rpc services-rpc-peer)
    target_include_directories(${program} PRIVATE ..)
    target_link_libraries(${program} PRIVATE fairverbs-rpc PkgConfig::CMOCKA Threads::Threads)
endforeach()

add_script_tests(services rpc across)

# For the compiler's warnings and the linter. A test builds them as a user would.
file(GLOB examples ${PROJECT_SOURCE_DIR}/examples/*.c)
add_library(examples OBJECT ${examples})
