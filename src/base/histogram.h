/*
 * Log-linear histograms, in two sizes. Each doubling of the value is divided into 2^step_bits
 * buckets of equal width, so a bucket's width is a bounded fraction of its values. A value outside
 * the range counts in the first or the last bucket. Zeroed memory is an empty histogram.
 */
#pragma once

#include "base/util.h"

/* The number of the bucket that holds `value`, among buckets that start at zero and have no end. */
static inline uint32_t log_linear_bucket(uint64_t value, uint32_t step_bits)
{
    uint32_t shift = 63 - __builtin_clzll(value | UINT64_C(1) << step_bits) - step_bits;

    return (shift << step_bits) + (value >> shift);
}

/* The fine size, for benchmarks: buckets at most 3% wide, from 0 to 2^40. It has one writer. */
#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_VALUE_BITS 40
#define HISTOGRAM_BUCKETS ((HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
};

static inline uint32_t histogram_bucket(uint64_t value)
{
    return log_linear_bucket(min_u64(value, (UINT64_C(1) << HISTOGRAM_VALUE_BITS) - 1),
                             HISTOGRAM_STEP_BITS);
}

static inline void histogram_record(struct histogram *histogram, uint64_t value)
{
    histogram->counts[histogram_bucket(value)]++;
}

/* The middle of a bucket. */
double histogram_value(uint32_t bucket);

/* The writer of `more` may be recording meanwhile. */
void histogram_add(struct histogram *sum, const struct histogram *more);

/* Leaves what was recorded since `earlier`, an older copy of `histogram`. */
void histogram_subtract(struct histogram *histogram, const struct histogram *earlier);

uint64_t histogram_total(const struct histogram *histogram);

/* The middle of the bucket that holds the quantile, or NaN if the histogram is empty. */
double histogram_quantile(const struct histogram *histogram, double fraction);

/*
 * The coarse size, for a tenant's request latencies: four buckets for each doubling, from 256 ns to
 * about a minute. It lies in pages that are shared with gates, and a gate outlives its daemon, so
 * neither the layout nor the buckets' bounds may change.
 */
#define LATENCY_STEP_BITS 2
#define LATENCY_FIRST_BITS 8
#define LATENCY_BUCKETS (28 << LATENCY_STEP_BITS)

struct latencies {
    uint64_t counts[LATENCY_BUCKETS];
    uint64_t sum_ns;
};

/* Any number of threads may record at once. */
void latencies_record(struct latencies *latencies, uint64_t time_ns);

/* `more` may be in a tenant's memory: it may change meanwhile, and may hold any values. */
void latencies_add(struct latencies *sum, const struct latencies *more);

/* Leaves what was recorded since `earlier`, an older copy. No count goes below zero. */
void latencies_subtract(struct latencies *latencies, const struct latencies *earlier);

/* The lowest time in a bucket. `bucket` may be LATENCY_BUCKETS, for the end of the last bucket. */
uint64_t latencies_bound_ns(uint32_t bucket);

/* The quantile, interpolated within its bucket, or NaN if the histogram is empty. */
double latencies_quantile_ns(const struct latencies *latencies, double fraction);
