/*
 * The interface through which the libc hooks pass a program's dlsym() or dlvsym() to the verbs
 * library. A lookup in a library's handle ignores what is preloaded, so without this a program that
 * opens libibverbs itself, as NCCL does, would get past the gate.
 */
#pragma once

#include <stdbool.h>

struct symbol_answer {
    void *address;
    bool is_given; /* Otherwise the loader answers. */
};

/* `version` is NULL for dlsym(). `caller` is an address in the code that asked. */
struct symbol_answer fairverbs_look_up(void *handle, const char *name, const char *version,
                                       const void *caller);
