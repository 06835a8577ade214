#include "base/histogram.h"

#include <math.h>

#include "random.h"
#include "unit.h"

TEST(a_value_comes_back_to_within_two_percent)
{
    struct random random = {1};

    for (int i = 0; i < 100000; i++) {
        uint64_t value = random_next(&random) >> (24 + random_below(&random, 40));
        double middle = histogram_value(histogram_bucket(value));

        assert_true(fabs(middle - (double)value) <= 0.016 * (double)value);
        assert_int_equal(histogram_bucket((uint64_t)middle), histogram_bucket(value));
    }
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

TEST(a_quantile_finds_one_in_ten_thousand)
{
    static struct histogram histogram;

    assert_true(isnan(histogram_quantile(&histogram, 0.5)));
    for (int i = 0; i < 100000; i++)
        histogram_record(&histogram, i < 11 ? 60 : 7);
    assert_float_equal(histogram_quantile(&histogram, 0.999), 7, 0);
    assert_float_equal(histogram_quantile(&histogram, 0.9999), 60, 0);
}

/* Gates of older builds fill these buckets. */
TEST(latency_buckets_keep_their_bounds)
{
    uint32_t bucket = 0;

    for (uint64_t power_ns = 256; power_ns < UINT64_C(1) << 36; power_ns *= 2) {
        for (uint64_t quarters = 4; quarters < 8; quarters++, bucket++) {
            struct latencies latencies = {0};

            assert_int_equal(latencies_bound_ns(bucket), power_ns / 4 * quarters);
            latencies_record(&latencies, power_ns / 4 * quarters);
            latencies_record(&latencies, power_ns / 4 * (quarters + 1) - 1);
            assert_int_equal(latencies.counts[bucket], 2);
        }
    }
    assert_int_equal(bucket, LATENCY_BUCKETS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_comes_back_to_within_two_percent),
        cmocka_unit_test(a_quantile_finds_one_in_ten_thousand),
        cmocka_unit_test(latency_buckets_keep_their_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
