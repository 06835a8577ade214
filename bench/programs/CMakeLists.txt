# Programs that the scripts in bench/scripts build and run. They need none of the tests' packages,
# but go beside the tests' programs, where the tests' set-up libraries look for them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)

add_executable(bench-decisions EXCLUDE_FROM_ALL decisions.c)
target_link_libraries(bench-decisions PRIVATE nic)

add_executable(bench-table EXCLUDE_FROM_ALL table.c)
target_link_libraries(bench-table PRIVATE net)

add_library(loopback_tenant STATIC EXCLUDE_FROM_ALL loopback_tenant.c)
target_link_libraries(loopback_tenant PUBLIC PkgConfig::IBVERBS)
foreach(name growth many_tenants registering)
    string(REPLACE _ - program bench-${name})
    add_executable(${program} EXCLUDE_FROM_ALL ${name}.c)
    target_link_libraries(${program} PRIVATE loopback_tenant)
endforeach()
