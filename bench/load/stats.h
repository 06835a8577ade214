/*
 * A load's counters, which only grow. Each thread writes its own struct, in memory that it shares
 * with the parent process. The parent reads them without synchronization.
 */
#pragma once

#include <stdalign.h>

#include "base/histogram.h"

/* Each name is a member of struct load_stats, and its key in a snapshot's JSON. */
#define LOAD_COUNTERS(X)                             \
    X(posted_requests)                               \
    X(requests) /* Completed, or a storm's steps. */ \
    X(request_bytes)                                 \
    X(failed_requests) /* By --fail or --stop. */    \
    X(received_messages)                             \
    X(received_bytes)                                \
    X(checked_payloads)                              \
    X(wrong_payloads)                                \
    X(cpu_ns)

struct load_stats {
    alignas(CACHE_LINE) uint64_t now_ns;
#define X(name) uint64_t name;
    LOAD_COUNTERS(X)
#undef X
    struct histogram latencies_ns; /* From post to completion, of the signalled requests. */
};

/* Adds the counters, but not the time or the histogram. */
static inline void load_stats_add(struct load_stats *sum, const struct load_stats *more)
{
#define X(name) sum->name += more->name;
    LOAD_COUNTERS(X)
#undef X
}

/* Turns `stats` into the span since `earlier`. Its `now_ns` becomes the span's length. */
static inline void load_stats_subtract(struct load_stats *stats, const struct load_stats *earlier)
{
    stats->now_ns -= earlier->now_ns;
#define X(name) stats->name -= earlier->name;
    LOAD_COUNTERS(X)
#undef X
    histogram_subtract(&stats->latencies_ns, &earlier->latencies_ns);
}

/* `count` as a rate over a span from load_stats_subtract(). */
static inline double load_stats_per_s(const struct load_stats *span, uint64_t count)
{
    return 1e9 * (double)count / (double)max_u64(span->now_ns, 1);
}
