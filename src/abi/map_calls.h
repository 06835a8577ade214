/*
 * How the preload shows the drop-in every libc call that can change the process's memory map. The
 * preload is loaded ahead of libc, and the drop-in knows which memory is registered.
 */
#pragma once

#include <stdatomic.h>

/* Calls that are not system calls. Their arguments are those of the libc function. */
enum {
    CALL_FREE = -1,
    CALL_REALLOC = -2,
    CALL_MALLOC_TRIM = -3,
    CALL_DLCLOSE = -4,
};

struct map_call {
    long number; /* SYS_* or CALL_*. The arguments of SYS_brk are not given. */
    unsigned long arguments[6];
    /* Makes the call. Failure is reported as the libc function reports it. */
    long (*proceed)(const unsigned long *arguments);
};

struct map_observer {
    /* Makes the call, and returns its result. */
    long (*intercept)(const struct map_call *call);
    /* For the ways to fork that skip pthread_atfork()'s handlers. */
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
};

/* The preload exports one of these, under MAP_HOOKS_SYMBOL. */
struct map_hooks {
    const struct map_observer *_Atomic observer; /* NULL until memory is first registered. */
    void (*next_free)(void *block);              /* The allocator that stands behind the preload. */
};

#define MAP_HOOKS_SYMBOL "fairverbs_map_hooks"
