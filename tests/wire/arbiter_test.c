/* A port's arbiter on virtual time: accounts, minimums, maximum rates and traffic classes. */
#include <stdlib.h>

#include "host/nic/nic.h"
#include "network.h"
#include "params/qos.h"
#include "unit/unit.h"

#define GBIT UINT64_C(1000000000)
#define LINK_BPS (40 * GBIT)
#define MOST_LOADS 1000

/*
 * A QP that never runs out of requests, and its tenant. A load that add_qp() has made belongs to
 * another load's tenant.
 */
struct load {
    struct port_tenant tenant;
    struct terms terms;
    struct job job;
    uint64_t size_bytes, offset;
};

static struct port *port;
static struct port_account *accounts;
static struct load *loads;
static size_t load_count;
static uint64_t measured_ns;

static enum job_outcome run(struct job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct turn *turn = &port->engine->turn;

    turn->held_work_back = turn->is_throttled;
    while (!turn->is_throttled && turn_may_continue(turn) &&
           (load->offset || turn->work < turn->new_request_limit)) {
        uint64_t size = min_u64(load->size_bytes - load->offset, turn_allowance(turn));

        turn->requests += load->offset == 0;
        turn->work += WORK_PER_REQUEST + size;
        turn->wire_bytes += size;
        load->offset = (load->offset + size) % load->size_bytes;
    }
    return turn->is_throttled ? JOB_SLEEPS : load->offset ? JOB_MID_MESSAGE : JOB_HAS_MORE;
}

static void open_port(uint64_t link_rate_bps)
{
    network_open(1, 1, false);
    port = network.hosts->nic->ports;

    struct device_description device = port->description;
    struct link *link = port->link;
    device.link_rate_bps = link_rate_bps;
    port_init(port, network.hosts->nic->engine, &device);
    port->nic = network.hosts->nic;
    port->link = link;
    accounts = calloc(MOST_LOADS, sizeof(*accounts));
    loads = calloc(MOST_LOADS, sizeof(*loads));
    assert_true(accounts && loads);
    for (size_t i = 0; i < MOST_LOADS; i++)
        port_account_init(&accounts[i], port);
}

static void close_port(void)
{
    for (; load_count; load_count--)
        job_cancel(&loads[load_count - 1].job);
    network_close();
    free(accounts);
    free(loads);
}

static struct load *add(size_t account, uint64_t size_bytes, int dscp)
{
    struct load *load = &loads[load_count++];

    load->size_bytes = size_bytes;
    port_tenant_init(&load->tenant, port, &accounts[account], "load");
    job_init(&load->job, &load->tenant, run);
    load->job.dscps = UINT64_C(1) << dscp;
    job_wake(&load->job);
    return load;
}

static void add_qp(struct load *first)
{
    struct load *load = add(0, first->size_bytes, 0);

    job_cancel(&load->job);
    job_init(&load->job, &first->tenant, run);
    job_wake(&load->job);
}

static void set_tenant(struct load *load, enum term term, uint64_t value)
{
    terms_set(&load->terms, term, value);
    port_tenant_set_terms(&load->tenant, &load->terms);
}

static void set_account(size_t account, enum term term, uint64_t value)
{
    struct terms terms = accounts[account].terms;

    terms_set(&terms, term, value);
    port_account_set_terms(&accounts[account], port, &terms);
    for (size_t i = 0; i < load_count; i++)
        port_tenant_set_terms(&loads[i].tenant, &loads[i].terms);
}

/*
 * Maps each priority to the traffic class of the same number. `settings` holds keys and values, and
 * ends with NULL.
 */
static void set_classes(const char *const *settings)
{
    struct qos qos = qos_default();
    struct qos_edit edit = {0};
    struct reason reason;

    qos_edit_parse(&edit, QOS_TRUST, "dscp", &reason);
    qos_edit_parse(&edit, QOS_PRIO_TC, "0,1,2,3,4,5,6,7", &reason);
    for (; *settings; settings += 2) {
        enum qos_setting key = 0;

        while (strcmp(qos_keys[key], settings[0]) != 0)
            key++;
        assert_int_equal(qos_edit_parse(&edit, key, settings[1], &reason), 0);
    }
    qos_apply(&qos, &edit);
    port_set_qos(port, &qos);
}

/* The engine takes no virtual time here, so the wire is the only resource to share. */
static void run_for(uint64_t time_ns)
{
    struct nic *nic = port->nic;

    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;) {
        nic->engine->now_ns = network.now_ns;
        if (!nic_step(nic))
            network.now_ns =
                clamp_u64(min_u64(port_ready_ns(port),
                                  timer_next_deadline_ns(&nic->engine->deferrable_timers)),
                          network.now_ns + 1, end_ns);
    }
}

static void measure(uint64_t time_ns)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < load_count; i++)
            loads[i].tenant.counters = (struct tenant_counters){0};
        run_for(pass ? time_ns : 50 * MILLISECOND);
    }
    measured_ns = time_ns;
}

static double gbps(const struct load *load)
{
    return 8.0 * (double)load->tenant.counters.request_bytes / (double)measured_ns;
}

#define expect_near(value, expected) assert_float_equal((value) / (expected), 1, 0.02)

TEST(more_tenants_weights_and_a_class_gain_an_account_nothing)
{
    open_port(LINK_BPS);
    struct load *victim = add(0, 64 * KIB, 0);
    for (int i = 0; i < 20; i++) {
        struct load *greedy = add(1, MIB, 46);

        set_tenant(greedy, TERM_WEIGHT, 1000);
        set_tenant(greedy, TERM_CLASS, CLASS_LATENCY);
        set_tenant(greedy, TERM_MIN_RATE, LINK_BPS);
    }
    measure(50 * MILLISECOND);
    expect_near(gbps(victim), 20);
    set_account(0, TERM_WEIGHT, 3);
    measure(50 * MILLISECOND);
    expect_near(gbps(victim), 30);
    close_port();
}

TEST(a_maximum_rate_holds_at_any_rate_and_size)
{
    static const uint64_t rates_bps[] = {1000000, 50000000, GBIT, 30 * GBIT},
                          sizes[] = {KIB, 5000, GIB};

    for (size_t i = 0; i < ARRAY_SIZE(rates_bps) * ARRAY_SIZE(sizes); i++) {
        uint64_t rate_bps = rates_bps[i / ARRAY_SIZE(sizes)];

        open_port(LINK_BPS);
        struct load *load = add(0, sizes[i % ARRAY_SIZE(sizes)], 0);
        set_tenant(load, TERM_MAX_RATE, rate_bps);
        measure(rate_bps < GBIT ? 2 * SECOND : 50 * MILLISECOND);
        expect_near(gbps(load), (double)rate_bps / GBIT);
        close_port();
    }
}

struct qp_mix {
    uint64_t size_bytes;
    int qps, rival_qps;
};

static void expect_cap_beside_rival(struct qp_mix mix, uint64_t cap_bps)
{
    open_port(2 * GBIT);
    port->description.isolation = ISOLATION_OFF;

    struct load *capped = add(0, mix.size_bytes, 0), *rival = add(1, MIB, 0);
    for (int i = 1; i < mix.qps; i++)
        add_qp(capped);
    for (int i = 1; i < mix.rival_qps; i++)
        add_qp(rival);
    measure(3 * SECOND);

    double uncapped_gbps = gbps(capped);
    set_tenant(capped, TERM_MAX_RATE, cap_bps);
    measure(3 * SECOND);
    assert_float_equal(gbps(capped) / min_double(uncapped_gbps, (double)cap_bps / GBIT), 1, 0.03);
    expect_near(gbps(capped) + gbps(rival), 2);
    close_port();
}

TEST(without_isolation_a_tenant_gets_the_lower_of_its_maximum_and_what_it_had)
{
    static const struct qp_mix mixes[] = {{MIB, 8, 1},      {MIB, 1, 1}, {MIB, 1, 8}, {MIB, 8, 8},
                                          {64 * KIB, 8, 1}, {256, 1, 1}, {256, 8, 1}};
    static const uint64_t caps_bps[] = {GBIT / 200, GBIT / 5, 3 * GBIT / 2, 2 * GBIT};

    for (size_t i = 0; i < ARRAY_SIZE(mixes) * ARRAY_SIZE(caps_bps); i++)
        expect_cap_beside_rival(mixes[i / ARRAY_SIZE(caps_bps)],
                                caps_bps[i % ARRAY_SIZE(caps_bps)]);
}

TEST(tenants_divide_their_accounts_maximum_by_weight_and_the_rest_goes_to_others)
{
    open_port(LINK_BPS);
    struct load *heavy = add(0, MIB, 0), *light = add(0, 8 * KIB, 0), *other = add(1, MIB, 0);
    set_tenant(heavy, TERM_WEIGHT, 3);
    set_account(0, TERM_MAX_RATE, 8 * GBIT);
    measure(100 * MILLISECOND);
    expect_near(gbps(heavy), 6);
    expect_near(gbps(light), 2);
    expect_near(gbps(other), 32);
    set_tenant(heavy, TERM_MAX_RATE, GBIT);
    measure(100 * MILLISECOND);
    expect_near(gbps(heavy), 1);
    expect_near(gbps(light), 7);
    close_port();
}

TEST(a_maximum_message_rate_holds)
{
    open_port(LINK_BPS);
    struct load *small = add(0, 16, 0), *large = add(1, MIB, 0);
    set_account(0, TERM_MAX_MESSAGE_RATE, 250000);
    set_tenant(large, TERM_MAX_MESSAGE_RATE, 500);
    measure(400 * MILLISECOND);
    expect_near((double)small->tenant.counters.requests, 100000);
    expect_near((double)large->tenant.counters.requests, 200);
    close_port();
}

TEST(a_minimum_comes_before_weights_and_strict_classes_and_is_no_bonus)
{
    open_port(LINK_BPS);
    struct load *guaranteed = add(0, 64 * KIB, 0), *other = add(1, MIB, 56);
    set_account(0, TERM_MIN_RATE, 10 * GBIT);
    measure(50 * MILLISECOND);
    expect_near(gbps(guaranteed), 20);
    set_account(1, TERM_WEIGHT, 100);
    measure(50 * MILLISECOND);
    expect_near(gbps(guaranteed), 10);
    set_classes(
        (const char *[]){"tsa", "vendor,vendor,vendor,vendor,vendor,vendor,vendor,strict", NULL});
    measure(50 * MILLISECOND);
    expect_near(gbps(guaranteed), 10);
    expect_near(gbps(other), 30);
    close_port();
}

TEST(a_tenants_minimum_comes_out_of_its_accounts_part)
{
    open_port(LINK_BPS);
    struct load *guaranteed = add(0, MIB, 0), *sibling = add(0, MIB, 0), *other = add(1, MIB, 0);
    set_tenant(guaranteed, TERM_MIN_RATE, 15 * GBIT);
    measure(50 * MILLISECOND);
    expect_near(gbps(guaranteed), 15);
    expect_near(gbps(sibling), 5);
    expect_near(gbps(other), 20);
    close_port();
}

TEST(a_strict_class_goes_first_up_to_its_limit_and_ets_classes_share_the_rest)
{
    open_port(LINK_BPS);
    struct load *strict = add(0, MIB, 32), *small = add(1, MIB, 0), *large = add(2, MIB, 8),
                *heavy = add(3, MIB, 15);
    set_account(3, TERM_WEIGHT, 2);
    set_classes((const char *[]){"tsa", "ets,ets,vendor,vendor,strict,vendor,vendor,vendor", "tcbw",
                                 "25,75,0,0,0,0,0,0", "ratelimit", "0,0,0,0,4,0,0,0", NULL});
    measure(100 * MILLISECOND);
    expect_near(gbps(strict), 4);
    expect_near(gbps(small), 9);
    expect_near(gbps(large), 9);
    expect_near(gbps(heavy), 18);
    close_port();
}

TEST(running_traffic_leaves_a_class_that_its_account_may_no_longer_use)
{
    open_port(LINK_BPS);
    struct load *marked = add(0, MIB, 56), *other = add(1, MIB, 0);
    set_classes(
        (const char *[]){"tsa", "vendor,vendor,vendor,vendor,vendor,vendor,vendor,strict", NULL});
    measure(20 * MILLISECOND);
    expect_near(gbps(marked), 40);
    set_account(0, TERM_ALLOW_DSCP, 0xff);
    measure(20 * MILLISECOND);
    expect_near(gbps(other), 20);
    close_port();
}

TEST(a_thousand_tenants_get_even_shares)
{
    double sum = 0, squares = 0;

    open_port(LINK_BPS);
    for (size_t i = 0; i < MOST_LOADS; i++)
        add(i % 10, 4 * KIB << i % 9, 0);
    measure(400 * MILLISECOND);
    for (size_t i = 0; i < MOST_LOADS; i++) {
        sum += gbps(&loads[i]);
        squares += gbps(&loads[i]) * gbps(&loads[i]);
    }
    expect_near(sum, 40);
    assert_true(sum * sum / (MOST_LOADS * squares) > 0.99);
    close_port();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_tenants_weights_and_a_class_gain_an_account_nothing),
        cmocka_unit_test(a_maximum_rate_holds_at_any_rate_and_size),
        cmocka_unit_test(
            tenants_divide_their_accounts_maximum_by_weight_and_the_rest_goes_to_others),
        cmocka_unit_test(without_isolation_a_tenant_gets_the_lower_of_its_maximum_and_what_it_had),
        cmocka_unit_test(a_maximum_message_rate_holds),
        cmocka_unit_test(a_minimum_comes_before_weights_and_strict_classes_and_is_no_bonus),
        cmocka_unit_test(a_tenants_minimum_comes_out_of_its_accounts_part),
        cmocka_unit_test(a_strict_class_goes_first_up_to_its_limit_and_ets_classes_share_the_rest),
        cmocka_unit_test(running_traffic_leaves_a_class_that_its_account_may_no_longer_use),
        cmocka_unit_test(a_thousand_tenants_get_even_shares),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
