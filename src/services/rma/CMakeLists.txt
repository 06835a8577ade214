add_library(rma_core STATIC cipher.c command.c core.c keyring.c outbox.c slot.c
    target.c transfer.c window.c)
target_link_libraries(rma_core PUBLIC sched cipher)

add_library(rma OBJECT rma.c)
target_link_libraries(rma PUBLIC rma_core datagram)
add_public_library(rma "Encrypted remote memory access with no connections")
