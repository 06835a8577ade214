/*
 * Samples a QP's request latency. Each QP has a stopwatch, which times one request at a time, from
 * its post until the program polls its completion.
 *
 * The posting path calls stopwatch_is_due() and stopwatch_start(), and the polling path calls
 * stopwatch_awaits() and stopwatch_stop(). The caller serializes each path, but the two may run at
 * once: the release and acquire of `start_ns` hand the stopwatch from one to the other.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/histogram.h"
#include "base/util.h"

/*
 * The stride adapts to time one post in each period. A busy QP times one post in
 * STOPWATCH_MAX_STRIDE instead, which costs about a nanosecond for each post.
 */
#define STOPWATCH_MAX_STRIDE 64
#define STOPWATCH_PERIOD_NS (20 * MILLISECOND)

/* Zeroed memory is a stopwatch that will time the next post. */
struct stopwatch {
    _Atomic uint64_t start_ns; /* Zero unless a request is being timed. */
    uint64_t last_start_ns;
    uint32_t request; /* The index of the request that is being timed. */
    uint16_t stride, posts_to_skip;
};

/* Call once for each post. Returns whether to time this post. */
static inline bool stopwatch_is_due(struct stopwatch *watch)
{
    if (likely(watch->posts_to_skip)) {
        watch->posts_to_skip--;
        return false;
    }
    return !atomic_load_explicit(&watch->start_ns, memory_order_acquire);
}

/* `request` is the free-running index of a signalled request. */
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

/* Whether the completion of request `completed` means that the timed request has completed. */
static inline bool stopwatch_awaits(const struct stopwatch *watch, uint32_t completed)
{
    return unlikely(atomic_load_explicit(&watch->start_ns, memory_order_acquire)) &&
           !counter_before(completed, watch->request);
}

static inline void stopwatch_cancel(struct stopwatch *watch)
{
    atomic_store_explicit(&watch->start_ns, 0, memory_order_release);
}

/* Records the time. Any number of stopwatches may share `latencies`. */
void stopwatch_stop(struct stopwatch *watch, struct latencies *latencies, uint64_t now_ns);
