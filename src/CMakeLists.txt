# One static library for each folder. scripts/check-includes holds the table of who may use whom.
add_subdirectory(base)
add_subdirectory(sched)
add_subdirectory(abi)
add_subdirectory(config)
add_subdirectory(tenant/verbs)
add_subdirectory(host/nic)
add_subdirectory(host/daemon)
add_subdirectory(tools/cli)
