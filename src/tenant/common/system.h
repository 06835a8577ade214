/*
 * Calls into the system's libibverbs, whose symbols the drop-in shadows. Any thread may call; two
 * threads that race to look up a function store the same address.
 */
#pragma once

#include <stdatomic.h>

/* Returns NULL if the system's library is too old to have the function. */
void *system_find(const char *name);

/* The system's version of an exported function, looked up at its first use. */
#define SYSTEM(function)                              \
    ({                                                \
        static void *_Atomic found;                   \
        void *address = found;                        \
        if (!address)                                 \
            found = address = system_find(#function); \
        (typeof(&(function)))address;                 \
    })
