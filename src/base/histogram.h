/* Counts of values, in buckets that are at most 3% wide. Zeroed memory is an empty one. */
#pragma once

#include "base/util.h"

#define HISTOGRAM_STEP_BITS 5
#define HISTOGRAM_VALUE_BITS 40
#define HISTOGRAM_BUCKETS ((HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
};

static inline uint32_t histogram_bucket(uint64_t value)
{
    value = min_u64(value, (UINT64_C(1) << HISTOGRAM_VALUE_BITS) - 1);

    uint32_t shift = 63 - __builtin_clzll(value | 1 << HISTOGRAM_STEP_BITS) - HISTOGRAM_STEP_BITS;
    return (shift << HISTOGRAM_STEP_BITS) + (value >> shift);
}

static inline void histogram_note(struct histogram *histogram, uint64_t value)
{
    histogram->counts[histogram_bucket(value)]++;
}

/* The middle of a bucket. */
double histogram_value(uint32_t bucket);

void histogram_add(struct histogram *sum, const struct histogram *more);
/* `earlier` is what `histogram` once was. */
void histogram_subtract(struct histogram *histogram, const struct histogram *earlier);
uint64_t histogram_total(const struct histogram *histogram);

/* The value that this fraction of all are at or below; NaN if there are none. */
double histogram_quantile(const struct histogram *histogram, double fraction);
