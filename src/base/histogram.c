#include "base/histogram.h"

#include <math.h>

double histogram_value(uint32_t bucket)
{
    uint32_t shift = max_u64(bucket >> HISTOGRAM_STEP_BITS, 1) - 1;
    uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;

    return (double)lowest + (double)((UINT64_C(1) << shift) - 1) / 2;
}

void histogram_add(struct histogram *sum, const struct histogram *more)
{
    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->counts[i] += more->counts[i];
}

void histogram_subtract(struct histogram *histogram, const struct histogram *earlier)
{
    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->counts[i] -= earlier->counts[i];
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
    double wanted = fraction * (double)histogram_total(histogram);
    uint64_t seen = 0;

    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->counts[i];
        if (seen && (double)seen >= wanted)
            return histogram_value(i);
    }
    return NAN;
}
