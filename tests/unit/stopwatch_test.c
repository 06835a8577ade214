#include "base/stopwatch.h"

#include <math.h>

#include "unit.h"

/* Posts for a second, each request ending before the next. Returns how many were timed. */
static uint64_t post_every(uint64_t gap_ns, uint64_t latency_ns, struct latencies *latencies)
{
    struct stopwatch watch = {0};
    uint32_t request = UINT32_MAX - 5;
    uint64_t timed = 0;

    for (uint64_t now_ns = SECOND; now_ns < 2 * SECOND; now_ns += gap_ns, request++) {
        if (stopwatch_is_due(&watch))
            stopwatch_start(&watch, request, now_ns);
        assert_false(stopwatch_awaits(&watch, request - 1));
        if (stopwatch_awaits(&watch, request)) {
            stopwatch_stop(&watch, latencies, now_ns + latency_ns);
            timed++;
        }
    }
    return timed;
}

TEST(a_busy_qp_is_sampled_and_a_quiet_one_timed_in_full)
{
    struct latencies latencies = {0};

    assert_in_range(post_every(MICROSECOND, 500, &latencies), 15625, 15627);
    assert_in_range(post_every(MILLISECOND, 500, &latencies), 50, 55);
    assert_int_equal(post_every(50 * MILLISECOND, 500, &latencies), 20);
}

TEST(quantiles_are_within_a_bucket)
{
    for (uint64_t time_ns = 256; time_ns < 60 * SECOND; time_ns += time_ns / 7) {
        struct latencies latencies = {0};

        post_every(SECOND, time_ns, &latencies);
        assert_in_range(latencies_quantile_ns(&latencies, 0.5), time_ns * 7 / 8, time_ns * 9 / 8);
        assert_int_equal(latencies.sum_ns, time_ns);
    }
}

TEST(an_interval_has_only_its_own_samples)
{
    struct latencies earlier = {0};

    assert_true(isnan(latencies_quantile_ns(&earlier, 0.5)));
    post_every(MICROSECOND, 1, &earlier);

    struct latencies later = earlier;
    post_every(SECOND, 3600 * SECOND, &later);
    assert_in_range(latencies_quantile_ns(&later, 0.99), 256, 320);
    latencies_subtract(&later, &earlier);
    assert_in_range(latencies_quantile_ns(&later, 0.01), 60 * SECOND, 69 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_qp_is_sampled_and_a_quiet_one_timed_in_full),
        cmocka_unit_test(quantiles_are_within_a_bucket),
        cmocka_unit_test(an_interval_has_only_its_own_samples),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
