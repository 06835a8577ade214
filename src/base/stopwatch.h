/*
 * Request latency, by sampling: a QP times one request at a time, from its post until the program
 * has its completion. Posters must not overlap, nor pollers, but one of each may run at once.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/histogram.h"
#include "base/util.h"

/* A QP times one post in so many, which costs it a nanosecond each; or, if more, one in this time.
 */
#define STOPWATCH_MAX_STRIDE 64
#define STOPWATCH_PERIOD_NS (20 * MILLISECOND)

/* Zeroed memory is one that is due. */
struct stopwatch {
    _Atomic uint64_t start_ns; /* Zero unless it runs. */
    uint64_t last_start_ns;
    uint32_t request;
    uint16_t stride, posts_to_skip;
};

/* Call once for each post. */
static inline bool stopwatch_is_due(struct stopwatch *watch)
{
    if (likely(watch->posts_to_skip)) {
        watch->posts_to_skip--;
        return false;
    }
    return !atomic_load_explicit(&watch->start_ns, memory_order_acquire);
}

/* `request` is a free-running index, of one that is signalled. */
static inline void stopwatch_start(struct stopwatch *watch, uint32_t request, uint64_t now_ns)
{
    watch->stride =
        clamp_u64(watch->stride * STOPWATCH_PERIOD_NS / (now_ns - watch->last_start_ns + 1), 1,
                  STOPWATCH_MAX_STRIDE);
    watch->posts_to_skip = watch->stride - 1;
    watch->last_start_ns = now_ns;
    watch->request = request;
    atomic_store_explicit(&watch->start_ns, now_ns, memory_order_release);
}

static inline bool stopwatch_awaits(const struct stopwatch *watch, uint32_t completed)
{
    return unlikely(atomic_load_explicit(&watch->start_ns, memory_order_acquire)) &&
           !counter_before(completed, watch->request);
}

static inline void stopwatch_cancel(struct stopwatch *watch)
{
    atomic_store_explicit(&watch->start_ns, 0, memory_order_release);
}

/* Any number of stopwatches may share `latencies`. */
void stopwatch_stop(struct stopwatch *watch, struct latencies *latencies, uint64_t now_ns);
