# Programs that the scripts in bench/scripts build and run. They need none of the tests' packages,
# but go beside the tests' programs, where the tests' set-up libraries look for them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_executable(bench-decisions decisions.c)
target_link_libraries(bench-decisions PRIVATE nic)

add_executable(bench-table table.c)
target_link_libraries(bench-table PRIVATE net ipc)

add_library(loopback_tenant STATIC loopback_tenant.c)
target_link_libraries(loopback_tenant PUBLIC PkgConfig::IBVERBS)
foreach(name contexts growth many_tenants registering)
    string(REPLACE _ - program bench-${name})
    add_executable(${program} ${name}.c)
    target_link_libraries(${program} PRIVATE loopback_tenant base)
endforeach()

add_executable(bench-incast incast.c)
target_link_libraries(bench-incast PRIVATE fairverbs-rma fairverbs-rpc)
