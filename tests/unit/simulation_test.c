/*
 * The governor and the real gate, on virtual time. Each test runs for every way to isolate: the
 * window on both model NICs, and preemption on the one whose QPs take turns.
 */
#include "simulation/simulation.h"

#include "unit.h"

struct method {
    const char *name;
    enum shaping shaping;
    enum arbiter arbiter;
};

static const struct method methods[] = {
    {"window, QPs in turn", SHAPING_WINDOW, ARBITER_TURNS},
    {"window, one queue", SHAPING_WINDOW, ARBITER_FIFO},
    {"preempt", SHAPING_PREEMPT, ARBITER_TURNS},
};
static const struct method *method;

static const struct link fast = {.rate_bps = UINT64_C(100000000000), .base_rtt_ns = 2200};
static const struct link fastest = {.rate_bps = UINT64_C(400000000000), .base_rtt_ns = 2000};
static const struct link slow = {.rate_bps = 20000000, .base_rtt_ns = MILLISECOND};

static const struct load latency = {.size_bytes = 16, .qps = 1, .depth = 1, .think_ns = 3000};
static const struct load rate = {.size_bytes = 16, .qps = 1, .depth = 512};
static const struct load bulk = {.size_bytes = MIB, .qps = 1, .depth = 128};

/* About forty epochs. */
#define SETTLING_NS (40 * MILLISECOND)

static struct simulation port;

static void start(struct link link)
{
    simulation_start(&port, (struct governor_settings){.shaping = method->shaping}, method->arbiter,
                     link);
}

static int end(__attribute__((unused)) void **state)
{
    simulation_end(&port);
    return 0;
}

static struct program *add(struct load load)
{
    return simulation_add(&port, load);
}

static struct load with_qps(struct load load, uint32_t qps)
{
    load.qps = qps;
    return load;
}

static struct load reading(struct load load)
{
    load.direction = DIRECTION_IN;
    return load;
}

/* A process that shares its core with two other pollers, and loses it for a tenth of each tick. */
static struct load late(struct load load)
{
    load.lateness = (struct lateness){5000, 8000, 100 * MICROSECOND, MILLISECOND};
    return load;
}

static struct load emulated(struct load load)
{
    load.lateness = (struct lateness){20000, 800000, 4 * MILLISECOND, 100 * MILLISECOND};
    return load;
}

static void settle_and_measure(uint64_t duration_ns)
{
    simulation_run(&port, SETTLING_NS);
    simulation_run(&port, duration_ns);
}

static void expect_use(double least)
{
    print_message("    use of the port %.3f\n", simulation_use(&port));
    assert_true(simulation_use(&port) >= least);
}

/* The bounds are multiples of the link's base delay. */
static void expect_latency(struct program *program, double median, double tail)
{
    uint64_t median_ns = simulation_latency_ns(program, 50);
    uint64_t tail_ns = simulation_latency_ns(program, 99);

    print_message("    latency %.1f us, p99 %.1f us\n", median_ns / 1e3, tail_ns / 1e3);
    assert_true(median_ns <= median * port.nic.base_rtt_ns);
    assert_true(tail_ns <= tail * port.nic.base_rtt_ns);
}

static void expect_ratio(const struct program *a, const struct program *b, double ratio)
{
    double first = simulation_share(&port, a), second = simulation_share(&port, b);

    print_message("    shares %.3f and %.3f\n", first, second);
    assert_float_equal(first / second / ratio, 1, 0.07);
}

TEST(without_shaping_a_bulk_tenant_buries_its_neighbours)
{
    simulation_start(&port, (struct governor_settings){0}, method->arbiter, fast);
    struct program *probe = add(latency), *few = add(bulk), *many = add(with_qps(bulk, 16));
    simulation_run(&port, 400 * MILLISECOND);
    assert_true(simulation_latency_ns(probe, 99) > 100 * fast.base_rtt_ns);
    assert_true(simulation_share(&port, many) > 5 * simulation_share(&port, few));
}

TEST(latency_holds_beside_a_bulk_tenant)
{
    start(fast);
    struct program *probe = add(latency);
    add(bulk);
    settle_and_measure(40 * MILLISECOND);
    expect_latency(probe, 2.5, 5);
    expect_use(0.94);
}

TEST(a_latency_tenant_that_wakes_is_protected_within_milliseconds)
{
    start(fast);
    struct program *probe = add(latency);
    add(with_qps(bulk, 16));
    probe->stopped = true;
    settle_and_measure(10 * MILLISECOND);
    expect_use(0.99);

    probe->stopped = false;
    simulation_run(&port, 4 * MILLISECOND);
    assert_true(simulation_latency_ns(probe, 99) < 1500 * MICROSECOND);
    simulation_run(&port, 4 * MILLISECOND);
    expect_latency(probe, 3, 5);
}

static void compare_qp_counts(struct link link, struct load load, double least_use)
{
    start(link);
    struct program *probe = add(latency), *few = add(load), *many = add(with_qps(load, 16));
    settle_and_measure(30 * MILLISECOND);
    expect_ratio(few, many, 1);
    expect_latency(probe, 2.5, 5);
    expect_use(least_use);
}

/* The first tenant has 64 QPs with 256 ms of work, and has been alone for several periods. */
TEST(a_tenant_that_was_alone_leaves_a_newcomer_its_share_within_ten_milliseconds)
{
    start((struct link){.rate_bps = 8000000000, .base_rtt_ns = 5000});

    struct program *first = add((struct load){.size_bytes = 64 * KIB, .qps = 64, .depth = 64});
    simulation_run(&port, 5500 * MILLISECOND);
    expect_use(0.98);

    struct program *newcomer = add(bulk);
    simulation_run(&port, 10 * MILLISECOND);
    simulation_run(&port, 10 * MILLISECOND);
    print_message("    shares %.3f and %.3f\n", simulation_share(&port, first),
                  simulation_share(&port, newcomer));
    assert_true(simulation_share(&port, newcomer) >= 0.4);
}

TEST(sixteen_qps_buy_nothing)
{
    compare_qp_counts(fast, bulk, 0.94);
}

TEST(sixteen_qps_buy_nothing_for_reads)
{
    compare_qp_counts(fast, reading(bulk), 0.94);
}

TEST(sixteen_qps_buy_nothing_at_400_gigabits)
{
    /* A WAIT then takes a fifth as long as a chunk. */
    compare_qp_counts(fastest, bulk, method->shaping == SHAPING_PREEMPT ? 0.8 : 0.94);
}

TEST(larger_messages_buy_nothing)
{
    start(fast);
    struct program *small = add((struct load){.size_bytes = 64 * KIB, .qps = 1, .depth = 128});
    struct program *large = add(with_qps(bulk, 16));
    settle_and_measure(100 * MILLISECOND);
    expect_ratio(small, large, 1);
    expect_use(0.98);
}

TEST(weights_divide_the_port_and_what_one_leaves_goes_to_the_other)
{
    start(fast);
    struct program *probe = add(latency), *heavy = add(bulk), *light = add(bulk);
    heavy->tenant.own.weight = 3;
    settle_and_measure(40 * MILLISECOND);
    expect_ratio(heavy, light, 3);
    expect_latency(probe, 2.5, 5);
    expect_use(0.89);

    /* The heavy tenant still has 15 ms of work queued. */
    heavy->stopped = true;
    settle_and_measure(20 * MILLISECOND);
    assert_true(simulation_share(&port, light) > 0.93);
    expect_latency(probe, 2.5, 5);
}

TEST(more_tenants_or_weight_gain_an_account_nothing)
{
    start(fast);
    struct program *heavy = add(bulk), *other_account = add(bulk), *light = add(bulk);
    other_account->tenant.account = 1;
    heavy->tenant.own.weight = 200;
    light->tenant.own.weight = 100;
    settle_and_measure(200 * MILLISECOND);
    expect_ratio(other_account, light, 3);
    expect_ratio(heavy, light, 2);
    expect_use(0.98);
}

TEST(a_tenant_that_often_pauses_leaves_no_gap)
{
    start(fast);
    add(latency);
    add((struct load){.size_bytes = MIB, .qps = 1, .depth = 2, .think_ns = MILLISECOND});
    add(bulk);
    settle_and_measure(60 * MILLISECOND);
    expect_use(0.94);
}

TEST(a_rate_tenant_keeps_its_half_beside_a_bulk_tenant)
{
    start(fast);
    struct program *small = add(rate), *large = add(with_qps(bulk, 16));
    settle_and_measure(40 * MILLISECOND);
    expect_ratio(small, large, 1);
    assert_true(simulation_share(&port, small) > 0.45);
}

/* Its 128 requests for each round trip fill about a fifteenth of the port. */
TEST(a_rate_tenant_that_cannot_use_its_share_leaves_the_rest_to_others)
{
    const struct load shallow = {.size_bytes = 16, .qps = 1, .depth = 128};

    start((struct link){.rate_bps = fast.rate_bps, .base_rtt_ns = 40000});
    struct program *small = add(shallow);
    settle_and_measure(10 * MILLISECOND);

    double alone = simulation_share(&port, small);
    add(bulk);
    simulation_run(&port, 3 * SETTLING_NS);
    settle_and_measure(60 * MILLISECOND);
    print_message("    it keeps %.3f of its rate\n", simulation_share(&port, small) / alone);
    assert_true(simulation_share(&port, small) > 0.85 * alone);
    /* Equal service would use an eighth. Behind one queue, more bulk work would slow the tenant. */
    expect_use(method->arbiter == ARBITER_FIFO ? 0.4 : 0.9);
}

TEST(a_tenant_that_waits_for_replies_on_many_qps_is_a_latency_tenant)
{
    start((struct link){.rate_bps = fast.rate_bps, .base_rtt_ns = 10000});
    struct program *probe = add((struct load){.size_bytes = 16, .qps = 16, .depth = 1});
    add(bulk);
    simulation_run(&port, 4 * SETTLING_NS);
    settle_and_measure(40 * MILLISECOND);
    assert_int_equal(probe->tenant.class, CLASS_LATENCY);
    expect_latency(probe, 1.7, 3);
    expect_use(0.94);
}

/* Returns the port's use. The bulk tenant's process is sometimes off its core. */
static double use_with_latency_target(uint64_t target_ns)
{
    simulation_start(
        &port,
        (struct governor_settings){.shaping = method->shaping, .latency_target_ns = target_ns},
        method->arbiter, fast);
    struct program *probe = add(latency);
    add(late(bulk));
    simulation_run(&port, SETTLING_NS);
    settle_and_measure(40 * MILLISECOND);
    print_message("    use of the port %.3f\n", simulation_use(&port));
    expect_latency(probe, max_double((double)target_ns / fast.base_rtt_ns, 1.5), 100);
    return simulation_use(&port);
}

TEST(a_looser_latency_target_is_met_and_gives_bulk_more)
{
    double tight = use_with_latency_target(4 * MICROSECOND);

    simulation_end(&port);
    assert_true(use_with_latency_target(40 * MICROSECOND) > min_double(tight + 0.02, 0.99));
}

TEST(a_latency_target_that_cannot_be_met_stops_nobody)
{
    simulation_start(&port,
                     (struct governor_settings){.shaping = method->shaping, .latency_target_ns = 1},
                     method->arbiter, fast);
    struct program *probe = add(latency);
    add(bulk);
    settle_and_measure(40 * MILLISECOND);
    expect_latency(probe, 1.5, 3);
    expect_use(0.6);
}

TEST(rate_tenants_share_evenly_whatever_their_qps)
{
    start(fast);
    struct program *few = add(rate), *many = add(with_qps(rate, 16));
    settle_and_measure(10 * MILLISECOND);
    expect_ratio(few, many, 1);
    expect_use(0.95);
}

static void expect_bulk_tenants_to_share(size_t count, double tail)
{
    start(fast);
    struct program *probe = add(latency);
    for (size_t i = 0; i < count; i++)
        add(bulk);
    settle_and_measure(40 * MILLISECOND);
    for (size_t i = 1; i <= count; i++)
        assert_float_equal(simulation_share(&port, port.programs[i]) * count, 1, 0.15);
    expect_latency(probe, 3, method->shaping == SHAPING_PREEMPT ? 5 : tail);
    expect_use(0.9);
}

TEST(twenty_bulk_tenants_fill_the_port)
{
    expect_bulk_tenants_to_share(20, 5);
}

TEST(a_hundred_bulk_tenants_fill_the_port)
{
    /* At worst a request waits behind one smallest chunk of every tenant. */
    expect_bulk_tenants_to_share(100, 16);
}

TEST(late_gates_still_fill_the_port)
{
    bool is_fifo = method->arbiter == ARBITER_FIFO;

    start(fast);
    struct program *probe = add(latency);
    struct program *few = add(late(bulk)), *many = add(late(with_qps(bulk, 16)));
    /* Long enough for the first base delays to be forgotten. */
    simulation_run(&port, 2100 * MILLISECOND);
    simulation_run(&port, 100 * MILLISECOND);
    expect_ratio(few, many, 1);
    /* With one FIFO, the work that covers a gate's lateness delays every tenant. */
    expect_latency(probe, is_fifo ? 4.5 : 2.5, is_fifo ? 8 : 5);
    expect_use(is_fifo ? 0.88 : 0.94);
}

TEST(what_cannot_be_cut_gets_its_share_and_delays_others_by_a_message_or_two)
{
    start(fast);
    struct program *probe = add(latency), *cut = add(bulk);
    struct program *whole =
        add((struct load){.size_bytes = 256 * KIB, .qps = 1, .depth = 64, .unsplittable = true});
    settle_and_measure(100 * MILLISECOND);
    expect_ratio(whole, cut, 1);
    /* One message takes 9.5 base delays. */
    expect_latency(probe, 20, 20);
    expect_use(0.92);
}

TEST(a_maximum_rate_holds_and_the_rest_goes_to_others)
{
    start(fast);
    struct program *probe = add(latency), *capped = add(bulk);
    add(bulk);
    capped->tenant.own.caps[CAP_BITS] = fast.rate_bps / 10;
    settle_and_measure(60 * MILLISECOND);
    assert_float_equal(simulation_share(&port, capped), 0.1, 0.004);
    expect_latency(probe, 2.5, 5);
    expect_use(0.93);
}

TEST(accounts_divide_the_port_by_weight)
{
    start(fast);
    struct program *heavy = add(bulk), *light = add(bulk);
    heavy->tenant.account = 1;
    heavy->tenant.of_account.weight = 3;
    light->tenant.own.weight = 1000;
    settle_and_measure(100 * MILLISECOND);
    expect_ratio(heavy, light, 3);
}

TEST(a_minimum_comes_before_weights)
{
    start(fast);
    struct program *assured = add(bulk), *heavy = add(bulk);
    heavy->tenant.account = 1;
    heavy->tenant.of_account.weight = 20;
    assured->tenant.of_account.min_rate_bps = fast.rate_bps / 10 * 6;
    settle_and_measure(100 * MILLISECOND);
    expect_ratio(assured, heavy, 1.5);
}

TEST(an_accounts_tenants_share_its_maximum_rate_by_weight)
{
    start(fast);
    struct program *heavy = add(bulk), *light = add(bulk);
    heavy->tenant.of_account.caps[CAP_BITS] = light->tenant.of_account.caps[CAP_BITS] =
        fast.rate_bps / 5;
    heavy->tenant.own.weight = 3;
    settle_and_measure(60 * MILLISECOND);
    assert_float_equal(simulation_use(&port), 0.2, 0.006);
    expect_ratio(heavy, light, 3);
}

TEST(a_maximum_message_rate_holds_for_requests_that_are_cut_too)
{
    start(fast);
    struct program *small = add(rate), *large = add(bulk);
    small->tenant.own.caps[CAP_MESSAGES] = 100000;
    large->tenant.own.caps[CAP_MESSAGES] = 1000;
    settle_and_measure(200 * MILLISECOND);
    assert_in_range(32 * small->completions, 19600, 20400); /* A list has one completion. */
    assert_in_range(large->completions, 196, 204);
}

TEST(the_window_works_between_emulated_guests_on_a_slow_link)
{
    start(slow);
    struct program *probe = add(emulated(latency));
    struct program *few = add(emulated(bulk)), *many = add(emulated(with_qps(bulk, 8)));
    simulation_run(&port, SECOND);
    simulation_run(&port, 10 * SECOND);
    expect_ratio(few, many, 1);
    /* Even alone, the probe's own lateness makes its median about 1.25 base delays. */
    expect_latency(probe, 3.5, 8);
    expect_use(0.9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(without_shaping_a_bulk_tenant_buries_its_neighbours, end),
        cmocka_unit_test_teardown(latency_holds_beside_a_bulk_tenant, end),
        cmocka_unit_test_teardown(a_latency_tenant_that_wakes_is_protected_within_milliseconds,
                                  end),
        cmocka_unit_test_teardown(
            a_tenant_that_was_alone_leaves_a_newcomer_its_share_within_ten_milliseconds, end),
        cmocka_unit_test_teardown(sixteen_qps_buy_nothing, end),
        cmocka_unit_test_teardown(sixteen_qps_buy_nothing_for_reads, end),
        cmocka_unit_test_teardown(sixteen_qps_buy_nothing_at_400_gigabits, end),
        cmocka_unit_test_teardown(larger_messages_buy_nothing, end),
        cmocka_unit_test_teardown(weights_divide_the_port_and_what_one_leaves_goes_to_the_other,
                                  end),
        cmocka_unit_test_teardown(more_tenants_or_weight_gain_an_account_nothing, end),
        cmocka_unit_test_teardown(a_tenant_that_often_pauses_leaves_no_gap, end),
        cmocka_unit_test_teardown(a_rate_tenant_keeps_its_half_beside_a_bulk_tenant, end),
        cmocka_unit_test_teardown(a_rate_tenant_that_cannot_use_its_share_leaves_the_rest_to_others,
                                  end),
        cmocka_unit_test_teardown(a_tenant_that_waits_for_replies_on_many_qps_is_a_latency_tenant,
                                  end),
        cmocka_unit_test_teardown(a_looser_latency_target_is_met_and_gives_bulk_more, end),
        cmocka_unit_test_teardown(a_latency_target_that_cannot_be_met_stops_nobody, end),
        cmocka_unit_test_teardown(rate_tenants_share_evenly_whatever_their_qps, end),
        cmocka_unit_test_teardown(twenty_bulk_tenants_fill_the_port, end),
        cmocka_unit_test_teardown(a_hundred_bulk_tenants_fill_the_port, end),
        cmocka_unit_test_teardown(late_gates_still_fill_the_port, end),
        cmocka_unit_test_teardown(
            what_cannot_be_cut_gets_its_share_and_delays_others_by_a_message_or_two, end),
        cmocka_unit_test_teardown(a_maximum_rate_holds_and_the_rest_goes_to_others, end),
        cmocka_unit_test_teardown(accounts_divide_the_port_by_weight, end),
        cmocka_unit_test_teardown(a_minimum_comes_before_weights, end),
        cmocka_unit_test_teardown(an_accounts_tenants_share_its_maximum_rate_by_weight, end),
        cmocka_unit_test_teardown(a_maximum_message_rate_holds_for_requests_that_are_cut_too, end),
    };
    const struct CMUnitTest window_tests[] = {
        cmocka_unit_test_teardown(the_window_works_between_emulated_guests_on_a_slow_link, end),
    };
    int failures = 0;

    for (method = methods; method < methods + ARRAY_SIZE(methods); method++) {
        print_message("%s\n", method->name);
        failures += cmocka_run_group_tests_name(method->name, tests, NULL, NULL);
        if (method->shaping == SHAPING_WINDOW)
            failures += cmocka_run_group_tests_name(method->name, window_tests, NULL, NULL);
    }
    return failures;
}
