/*
 * Tells a spinning thread whether it shares its core. sched_yield() keeps the thread from starving
 * another thread on that core, but takes most of a microsecond even when there is none. So after a
 * yield the thread checks its count of involuntary context switches. If the count has risen, the
 * core counts as shared for the next YIELDS_PER_CHECK yields.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#define YIELDS_PER_CHECK 64

/* Each thread has its own. Zeroed memory is a valid initial state. */
struct yielding {
    long preemptions;     /* The thread's ru_nivcsw at the last check. */
    uint32_t yields_left; /* Until the next check. Zero if the core is not shared. */
};

/* Whether another thread has lately run on the core. */
static inline bool yielding_core_is_shared(const struct yielding *yielding)
{
    return yielding->yields_left;
}

static inline void yielding_yield(struct yielding *yielding)
{
    struct rusage usage;

    sched_yield();
    if ((yielding->yields_left && --yielding->yields_left) || getrusage(RUSAGE_THREAD, &usage))
        return;
    yielding->yields_left = usage.ru_nivcsw != yielding->preemptions ? YIELDS_PER_CHECK : 0;
    yielding->preemptions = usage.ru_nivcsw;
}
