#include "base/histogram.h"

#include <math.h>

/* The inverse of log_linear_bucket(): the lowest value in a bucket. */
static uint64_t log_linear_bound(uint32_t bucket, uint32_t step_bits)
{
    uint32_t shift = max_u64(bucket >> step_bits, 1) - 1;

    return (uint64_t)(bucket - (shift << step_bits)) << shift;
}

static void add_counts(uint64_t *sum, const uint64_t *more, uint32_t buckets)
{
    for (uint32_t i = 0; i < buckets; i++)
        sum[i] += __atomic_load_n(&more[i], __ATOMIC_RELAXED);
}

static void subtract_counts(uint64_t *counts, const uint64_t *earlier, uint32_t buckets)
{
    for (uint32_t i = 0; i < buckets; i++)
        counts[i] -= min_u64(earlier[i], counts[i]);
}

/*
 * Returns the bucket that holds the quantile, or `buckets` if all are empty. `*position` is how far
 * into that bucket's count the quantile lies, from 0 to 1. The sums are doubles, because counts
 * from a tenant could overflow an integer.
 */
static uint32_t find_quantile(const uint64_t *counts, uint32_t buckets, double fraction,
                              double *position)
{
    double total = 0, below = 0;

    for (uint32_t i = 0; i < buckets; i++)
        total += (double)counts[i];
    for (uint32_t i = 0; i < buckets; i++) {
        double count = (double)counts[i];

        if (count > 0 && below + count >= fraction * total) {
            *position = (fraction * total - below) / count;
            return i;
        }
        below += count;
    }
    return buckets;
}

double histogram_value(uint32_t bucket)
{
    uint64_t lowest = log_linear_bound(bucket, HISTOGRAM_STEP_BITS);
    uint64_t highest = log_linear_bound(bucket + 1, HISTOGRAM_STEP_BITS) - 1;

    return (double)(lowest + highest) / 2;
}

void histogram_add(struct histogram *sum, const struct histogram *more)
{
    add_counts(sum->counts, more->counts, HISTOGRAM_BUCKETS);
}

void histogram_subtract(struct histogram *histogram, const struct histogram *earlier)
{
    subtract_counts(histogram->counts, earlier->counts, HISTOGRAM_BUCKETS);
}

uint64_t histogram_total(const struct histogram *histogram)
{
    uint64_t total = 0;

    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    return total;
}

double histogram_quantile(const struct histogram *histogram, double fraction)
{
    double position;
    uint32_t bucket = find_quantile(histogram->counts, HISTOGRAM_BUCKETS, fraction, &position);

    return bucket < HISTOGRAM_BUCKETS ? histogram_value(bucket) : NAN;
}

/* A struct latencies leaves out this many buckets, which lie below its first bound. */
static uint32_t omitted_latency_buckets(void)
{
    return log_linear_bucket(UINT64_C(1) << LATENCY_FIRST_BITS, LATENCY_STEP_BITS);
}

uint64_t latencies_bound_ns(uint32_t bucket)
{
    return log_linear_bound(omitted_latency_buckets() + bucket, LATENCY_STEP_BITS);
}

void latencies_record(struct latencies *latencies, uint64_t time_ns)
{
    uint64_t clamped_ns =
        clamp_u64(time_ns, latencies_bound_ns(0), latencies_bound_ns(LATENCY_BUCKETS) - 1);
    uint32_t bucket = log_linear_bucket(clamped_ns, LATENCY_STEP_BITS) - omitted_latency_buckets();

    __atomic_fetch_add(&latencies->counts[bucket], 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&latencies->sum_ns, time_ns, __ATOMIC_RELAXED);
}

void latencies_add(struct latencies *sum, const struct latencies *more)
{
    add_counts(sum->counts, more->counts, LATENCY_BUCKETS);
    add_counts(&sum->sum_ns, &more->sum_ns, 1);
}

void latencies_subtract(struct latencies *latencies, const struct latencies *earlier)
{
    subtract_counts(latencies->counts, earlier->counts, LATENCY_BUCKETS);
    subtract_counts(&latencies->sum_ns, &earlier->sum_ns, 1);
}

double latencies_quantile_ns(const struct latencies *latencies, double fraction)
{
    double position;
    uint32_t bucket = find_quantile(latencies->counts, LATENCY_BUCKETS, fraction, &position);

    if (bucket == LATENCY_BUCKETS)
        return NAN;

    double start_ns = (double)latencies_bound_ns(bucket);
    return start_ns + ((double)latencies_bound_ns(bucket + 1) - start_ns) * position;
}
