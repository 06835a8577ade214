/* What a load has done so far. Counters only grow, and each thread has its own. */
#pragma once

#include <stdalign.h>

#include "base/histogram.h"

/* The member, which is also its key in JSON. */
#define LOAD_COUNTERS(X)                                          \
    X(posted_requests)                                            \
    X(requests) /* Completed, or the steps of a storm. */         \
    X(request_bytes)                                              \
    X(failed_requests) /* Of those completed; only on purpose. */ \
    X(received_messages)                                          \
    X(received_bytes)                                             \
    X(checked_payloads)                                           \
    X(wrong_payloads)                                             \
    X(cpu_ns)

struct load_stats {
    alignas(CACHE_LINE) uint64_t now_ns;
#define X(name) uint64_t name;
    LOAD_COUNTERS(X)
#undef X
    struct histogram latencies_ns; /* From post to completion, of the signalled requests. */
};

/* Adds the counters alone. */
static inline void load_stats_add(struct load_stats *sum, const struct load_stats *more)
{
#define X(name) sum->name += more->name;
    LOAD_COUNTERS(X)
#undef X
}

/* Leaves what has happened since `earlier`, and in `now_ns` how long that took. */
static inline void load_stats_subtract(struct load_stats *stats, const struct load_stats *earlier)
{
    stats->now_ns -= earlier->now_ns;
#define X(name) stats->name -= earlier->name;
    LOAD_COUNTERS(X)
#undef X
    histogram_subtract(&stats->latencies_ns, &earlier->latencies_ns);
}

/* Of a tally that has been subtracted from. */
static inline double load_stats_per_s(const struct load_stats *span, uint64_t count)
{
    return 1e9 * (double)count / (double)max_u64(span->now_ns, 1);
}
