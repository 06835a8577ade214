/* What a load has done so far. Counters only grow, and each thread has its own. */
#pragma once

#include <stdalign.h>

#include "base/histogram.h"

/* The member, which is also its key in JSON. */
#define TALLY_COUNTERS(X)                                         \
    X(posted_requests)                                            \
    X(requests) /* Completed, or the steps of a storm. */         \
    X(request_bytes)                                              \
    X(failed_requests) /* Of those completed; only on purpose. */ \
    X(received_messages)                                          \
    X(received_bytes)                                             \
    X(checked_payloads)                                           \
    X(wrong_payloads)                                             \
    X(cpu_ns)

struct tally {
    alignas(CACHE_LINE) uint64_t now_ns;
#define X(name) uint64_t name;
    TALLY_COUNTERS(X)
#undef X
    struct histogram latencies_ns; /* From post to completion, of the signalled requests. */
};

/* Adds the counters alone. */
static inline void tally_add(struct tally *sum, const struct tally *more)
{
#define X(name) sum->name += more->name;
    TALLY_COUNTERS(X)
#undef X
}

/* Leaves what has happened since `earlier`, and in `now_ns` how long that took. */
static inline void tally_subtract(struct tally *tally, const struct tally *earlier)
{
    tally->now_ns -= earlier->now_ns;
#define X(name) tally->name -= earlier->name;
    TALLY_COUNTERS(X)
#undef X
    histogram_subtract(&tally->latencies_ns, &earlier->latencies_ns);
}

/* Of a tally that has been subtracted from. */
static inline double tally_per_s(const struct tally *span, uint64_t count)
{
    return 1e9 * (double)count / (double)max_u64(span->now_ns, 1);
}
