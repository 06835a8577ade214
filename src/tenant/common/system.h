/* The system's own libibverbs, which this library stands in front of. */
#pragma once

#include <stdatomic.h>

/* NULL if that library is too old to have the function. */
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
