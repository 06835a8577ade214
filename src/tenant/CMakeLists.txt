# The drop-in takes the name of the system's libibverbs, and so loads that library under this one.
set(system_ibverbs_alias libfairverbs-system-ibverbs.so)

add_subdirectory(gate)
add_subdirectory(memory)
add_subdirectory(common)
add_subdirectory(fv0/core)
add_subdirectory(fv0/mr)
add_subdirectory(fv0/queues)
add_subdirectory(fv0/provider)
add_subdirectory(wrapper)
add_subdirectory(shim)
add_subdirectory(preload)
