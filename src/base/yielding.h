/*
 * For a thread that spins. Yielding keeps it from starving another thread on its core, but takes
 * most of a microsecond even when there is none. So the thread finds out which is the case.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#define YIELDS_PER_CHECK 64

/* Each thread has its own. Zeroed memory is a valid start. */
struct yielding {
    long preemptions;     /* The kernel's count of the times that the thread lost its core. */
    uint32_t yields_left; /* Until that count is read again. */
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
