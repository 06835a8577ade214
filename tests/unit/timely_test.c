#include "sched/timely.h"

#include "unit.h"

#define SHORT_NS (5 * MICROSECOND)
#define LONG_NS (500 * MICROSECOND)

static const struct timely_settings settings = {.link_bps = 25000000000};

/* Returns a sender that has just had its first long round trip, at the time SECOND. */
static struct timely delayed_once(void)
{
    struct timely timely;

    timely_init(&timely);
    timely_observe(&timely, &settings, SHORT_NS, SECOND - LONG_NS);
    timely_observe(&timely, &settings, LONG_NS, SECOND);
    return timely;
}

static void a_stall_of_the_packets_in_flight_does_not_slow_the_sender(void **state)
{
    struct timely timely = delayed_once();

    (void)state;
    timely_observe(&timely, &settings, LONG_NS, SECOND + SHORT_NS);
    assert_false(timely.is_slowed);
    timely_observe(&timely, &settings, SHORT_NS, SECOND + 2 * SHORT_NS);
    timely_observe(&timely, &settings, LONG_NS, 2 * SECOND);
    assert_false(timely.is_slowed);
}

static void a_delay_that_a_later_packet_confirms_slows_the_sender(void **state)
{
    struct timely timely = delayed_once();

    (void)state;
    timely_observe(&timely, &settings, LONG_NS, SECOND + LONG_NS);
    assert_true(timely.is_slowed && timely.rate_bps < 0.9 * (double)settings.link_bps);
}

static void a_slowed_sender_reacts_to_a_single_long_round_trip(void **state)
{
    struct timely timely = delayed_once();

    (void)state;
    timely_observe(&timely, &settings, LONG_NS, SECOND + LONG_NS);
    timely_observe(&timely, &settings, SHORT_NS, SECOND + 2 * LONG_NS);

    float rate_bps = timely.rate_bps;
    timely_observe(&timely, &settings, 2 * LONG_NS, SECOND + 5 * LONG_NS);
    assert_true(timely.rate_bps < rate_bps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_of_the_packets_in_flight_does_not_slow_the_sender),
        cmocka_unit_test(a_delay_that_a_later_packet_confirms_slows_the_sender),
        cmocka_unit_test(a_slowed_sender_reacts_to_a_single_long_round_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
