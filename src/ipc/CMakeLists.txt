add_library(ipc STATIC client.c document.c folder.c message.c shared_memory.c status.c)
target_link_libraries(ipc PUBLIC params abi)
