add_library(memory STATIC
    attributes.c glibc_heap.c intercept.c map_events.c map_lock.c maps.c pages.c pins.c proc.c
    ranges.c remap.c scan.c threads.c userfault.c wipe_on_fork.c)
target_link_libraries(memory PUBLIC ipc abi base)
