#include "base/stopwatch.h"

#include <math.h>

#define STEPS (1 << LATENCY_STEP_BITS)

static uint32_t bucket_of(uint64_t time_ns)
{
    time_ns = clamp_u64(time_ns, latencies_bound_ns(0), latencies_bound_ns(LATENCY_BUCKETS) - 1);

    uint32_t bits = 63 - __builtin_clzll(time_ns);
    return (bits - LATENCY_FIRST_BITS) * STEPS + (time_ns >> (bits - LATENCY_STEP_BITS)) % STEPS;
}

void stopwatch_stop(struct stopwatch *watch, struct latencies *latencies, uint64_t now_ns)
{
    uint64_t time_ns = now_ns - watch->start_ns;

    stopwatch_cancel(watch);
    __atomic_fetch_add(&latencies->counts[bucket_of(time_ns)], 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&latencies->sum_ns, time_ns, __ATOMIC_RELAXED);
}

void latencies_add(struct latencies *sum, const struct latencies *more)
{
    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++)
        sum->counts[i] += __atomic_load_n(&more->counts[i], __ATOMIC_RELAXED);
    sum->sum_ns += __atomic_load_n(&more->sum_ns, __ATOMIC_RELAXED);
}

void latencies_subtract(struct latencies *latencies, const struct latencies *earlier)
{
    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++)
        latencies->counts[i] -= min_u64(earlier->counts[i], latencies->counts[i]);
    latencies->sum_ns -= min_u64(earlier->sum_ns, latencies->sum_ns);
}

uint64_t latencies_bound_ns(uint32_t bucket)
{
    return (uint64_t)(STEPS + bucket % STEPS)
           << (bucket / STEPS + LATENCY_FIRST_BITS - LATENCY_STEP_BITS);
}

double latencies_quantile_ns(const struct latencies *latencies, double fraction)
{
    double rank = 0;

    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++)
        rank += fraction * (double)latencies->counts[i];
    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++) {
        double count = (double)latencies->counts[i], start_ns = (double)latencies_bound_ns(i);

        if (count > 0 && rank <= count)
            return start_ns + ((double)latencies_bound_ns(i + 1) - start_ns) * rank / count;
        rank -= count;
    }
    return NAN;
}
