/*
 * The interface through which the preload library reports to the drop-in each libc call that can
 * change the process's memory map. Only the preload can intercept the calls, because it is loaded
 * ahead of libc, and only the drop-in knows which memory is registered. A callback runs on the
 * program's thread that made the call.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>

/* Numbers for intercepted functions that are not system calls. They keep their libc arguments. */
enum {
    CALL_FREE = -1,
    CALL_REALLOC = -2,
    CALL_MALLOC_TRIM = -3,
    CALL_DLCLOSE = -4,
};

/* One intercepted call. The preload fills it in. */
struct map_call {
    long number; /* SYS_* or CALL_*. For SYS_brk, `arguments` is not filled in. */
    unsigned long arguments[6];
    /* Makes the real call, which reports failure as the libc function does. */
    long (*proceed)(const unsigned long *arguments);
};

static inline bool map_call_is_of_allocator(const struct map_call *call)
{
    return call->number < 0 && call->number != CALL_DLCLOSE;
}

/* The drop-in's callbacks. */
struct map_observer {
    /*
     * Whether the preload reports calls of the allocator. Only glibc's allocator needs that,
     * because it changes the map without passing through a hook. Calls of another allocator must
     * not be reported: a sanitizer, for example, calls free() on a thread that it has not yet set
     * up.
     */
    bool observes_allocator;
    /* Makes the call by `call->proceed`, and returns the result. */
    long (*intercept)(const struct map_call *call);
    /* Called around the kinds of fork that skip the handlers of pthread_atfork(). */
    void (*before_fork)(void);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(void);
    void (*before_thread_start)(void);
};

/* The preload owns the only instance. */
struct map_hooks {
    /*
     * NULL until memory is first registered. The drop-in then stores it with release order, which
     * pairs with the acquire load in the preload's hooks.
     */
    const struct map_observer *_Atomic observer;
    /* The next free() in the loader's search order. The preload sets it. */
    void (*next_free)(void *block);
};

/*
 * ioctl(-1, MAP_HOOKS_REQUEST, &pointer) gives the address of the preload's struct map_hooks. The
 * preload intercepts ioctl() anyway, so it need not export another symbol.
 */
#define MAP_HOOKS_REQUEST _IO('v', 0xf0)
