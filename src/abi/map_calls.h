/*
 * How the preload shows the drop-in every libc call that can change the process's memory map. The
 * preload is loaded ahead of libc, and the drop-in knows which memory is registered.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>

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

static inline bool map_call_is_of_allocator(const struct map_call *call)
{
    return call->number < 0 && call->number != CALL_DLCLOSE;
}

struct map_observer {
    /*
     * Only glibc's allocator changes the map without calling a hook. Another allocator's calls are
     * not shown: a sanitizer, for one, calls free() on a thread that it has not yet set up.
     */
    bool observes_allocator;
    /* Makes the call, and returns its result. */
    long (*intercept)(const struct map_call *call);
    /* For the ways to fork that skip pthread_atfork()'s handlers. */
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
    void (*before_thread_start)(void);
};

/* The preload has one of these. */
struct map_hooks {
    const struct map_observer *_Atomic observer; /* NULL until memory is first registered. */
    void (*next_free)(void *block);              /* The allocator that stands behind the preload. */
};

/* ioctl(-1, MAP_HOOKS_REQUEST, &pointer) gives the preload's, which then needs no symbol of its
 * own. */
#define MAP_HOOKS_REQUEST _IO('v', 0xf0)
