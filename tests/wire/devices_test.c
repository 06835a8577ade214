/* Several ports on one engine, on virtual time: what an account gets of the engine's time. */
#include <stdlib.h>

#include "host/nic/nic.h"
#include "network.h"
#include "unit/unit.h"

#define GBIT UINT64_C(1000000000)
#define PORTS 3
#define ACCOUNTS 3
#define MOST_LOADS 8
#define WORK_PER_NS 10
/* What the engine copies when it does nothing else. */
#define ENGINE_GBPS (8.0 * WORK_PER_NS)

/* A tenant with one QP, which sends large messages for ever. */
struct load {
    struct port_tenant tenant;
    struct job job;
    uint64_t longest_turn_ns;
};

static struct nic *nic;
static struct test_account {
    struct engine_account on_engine;
    struct port_account ports[PORTS];
} accounts[ACCOUNTS];
static struct load loads[MOST_LOADS];
static size_t load_count;

static enum job_outcome run(struct job *job)
{
    struct load *load = container_of(job, struct load, job);
    struct turn *turn = &nic->engine->turn;

    while (turn_may_continue(turn)) {
        uint64_t size = turn_allowance(turn);

        turn->work += size;
        turn->wire_bytes += size;
    }
    network.now_ns += turn->work / WORK_PER_NS;
    load->longest_turn_ns = max_u64(load->longest_turn_ns, turn->work / WORK_PER_NS);
    return JOB_MID_MESSAGE;
}

/* The other ports are as fast as memory, and have the isolation `engine`. */
static void open_ports(struct device_description last)
{
    static const struct peer_list anyone;
    struct device_description devices[PORTS] = {
        {.isolation = ISOLATION_ENGINE}, {.isolation = ISOLATION_ENGINE}, last};
    struct reason reason;

    network_open(1, 0, false);
    nic = nic_create(devices, PORTS, &anyone, &reason);
    assert_non_null(nic);
    nic->engine->work_per_ns = WORK_PER_NS;
    nic->engine->now_ns = network.now_ns;
    for (size_t port = 0; port < PORTS; port++)
        nic->ports[port].capacity_bps = 4 * GBIT * WORK_PER_NS;
    for (size_t i = 0; i < ACCOUNTS; i++) {
        for (size_t port = 0; port < PORTS; port++)
            port_account_init(&accounts[i].ports[port], &nic->ports[port]);
        engine_queue_add_account(&nic->engine_queue, &accounts[i].on_engine, accounts[i].ports);
    }
    load_count = 0;
}

static void open_equal_ports(void)
{
    open_ports((struct device_description){.isolation = ISOLATION_ENGINE});
}

static void close_ports(void)
{
    for (size_t i = 0; i < load_count; i++)
        job_cancel(&loads[i].job);
    assert_false(fair_has_work(&nic->engine_queue.accounts));
    nic_destroy(nic);
    network_close();
}

static struct load *add(size_t account, size_t port)
{
    struct load *load = &loads[load_count++];

    port_tenant_init(&load->tenant, &nic->ports[port], &accounts[account].ports[port], "load");
    job_init(&load->job, &load->tenant, run);
    job_wake(&load->job);
    return load;
}

static void set_account(size_t account, enum term term, uint64_t value)
{
    for (size_t port = 0; port < PORTS; port++) {
        struct terms terms = accounts[account].ports[port].terms;

        terms_set(&terms, term, value);
        port_account_set_terms(&accounts[account].ports[port], &nic->ports[port], &terms);
    }
}

static void run_for(uint64_t time_ns)
{
    for (size_t i = 0; i < load_count; i++)
        loads[i].tenant.counters.request_bytes = loads[i].longest_turn_ns = 0;
    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;) {
        nic->engine->now_ns = network.now_ns;
        if (!nic_step(nic))
            network.now_ns += 100;
    }
}

#define MEASURED_NS (100 * MILLISECOND)

static void measure(void)
{
    run_for(10 * MILLISECOND);
    run_for(MEASURED_NS);
}

static double gbps(const struct load *load)
{
    return 8.0 * (double)load->tenant.counters.request_bytes / MEASURED_NS;
}

#define expect_gbps(load, expected) assert_float_equal(gbps(load) / (expected), 1, 0.03)

TEST(a_port_of_its_own_gains_an_account_nothing)
{
    open_equal_ports();
    struct load *heavy = add(0, 0), *neighbour = add(1, 0), *apart = add(2, 1);
    set_account(0, TERM_WEIGHT, 10);
    measure();
    expect_gbps(heavy, ENGINE_GBPS * 10 / 12);
    expect_gbps(neighbour, ENGINE_GBPS / 12);
    expect_gbps(apart, ENGINE_GBPS / 12);
    close_ports();
}

TEST(more_ports_only_divide_an_accounts_share)
{
    open_equal_ports();
    struct load *victim = add(0, 0), *greedy[] = {add(1, 0), add(1, 1), add(1, 2)};
    measure();
    expect_gbps(victim, ENGINE_GBPS / 2);
    for (size_t i = 0; i < ARRAY_SIZE(greedy); i++)
        expect_gbps(greedy[i], ENGINE_GBPS / 6);
    close_ports();
}

TEST(a_port_without_isolation_gains_an_account_nothing)
{
    open_ports((struct device_description){.isolation = ISOLATION_OFF});
    struct load *heavy = add(0, 0), *apart = add(1, 2);
    set_account(0, TERM_WEIGHT, 3);
    measure();
    expect_gbps(heavy, ENGINE_GBPS * 3 / 4);
    expect_gbps(apart, ENGINE_GBPS / 4);
    close_ports();
}

TEST(a_slow_link_stays_full_and_is_divided_by_weight)
{
    open_ports(
        (struct device_description){.isolation = ISOLATION_ENGINE, .link_rate_bps = 8 * GBIT});
    struct load *light = add(0, 2), *heavy = add(1, 2), *fast = add(0, 0);
    set_account(1, TERM_WEIGHT, 3);
    measure();
    expect_gbps(light, 2);
    expect_gbps(heavy, 6);
    expect_gbps(fast, ENGINE_GBPS - 8);
    close_ports();
}

TEST(a_link_that_is_faster_than_the_engine_gains_an_account_nothing)
{
    open_ports(
        (struct device_description){.isolation = ISOLATION_ENGINE, .link_rate_bps = 400 * GBIT});
    struct load *victim = add(0, 2), *greedy[] = {add(1, 0), add(1, 1), add(1, 2)};
    measure();
    expect_gbps(victim, ENGINE_GBPS / 2);
    for (size_t i = 0; i < ARRAY_SIZE(greedy); i++)
        expect_gbps(greedy[i], ENGINE_GBPS / 6);
    close_ports();
}

TEST(a_minimum_holds_against_a_heavy_account_on_another_port)
{
    open_equal_ports();
    set_account(0, TERM_MIN_RATE, 20 * GBIT);
    set_account(1, TERM_WEIGHT, 100);
    struct load *guaranteed = add(0, 0), *heavy = add(1, 1);
    measure();
    expect_gbps(guaranteed, 20);
    expect_gbps(heavy, ENGINE_GBPS - 20);
    close_ports();
}

TEST(a_minimum_on_every_port_leaves_the_other_accounts_their_part)
{
    open_equal_ports();
    /* This is half of what a port guarantees, so it may take half of the engine's time. */
    set_account(0, TERM_MIN_RATE, 30 * GBIT);
    set_account(1, TERM_WEIGHT, 100);
    for (size_t port = 0; port < PORTS; port++)
        nic->ports[port].capacity_bps = 60 * GBIT;
    add(0, 0);
    add(0, 1);

    struct load *other = add(1, 2);
    measure();
    expect_gbps(other, ENGINE_GBPS / 2);
    close_ports();
}

TEST(a_latency_tenant_shortens_the_turns_on_other_ports)
{
    struct terms latency = {0};

    open_ports((struct device_description){.isolation = ISOLATION_OFF});
    struct load *sensitive = add(0, 0), *bulk[] = {add(1, 1), add(2, 2)};
    measure();
    for (size_t i = 0; i < ARRAY_SIZE(bulk); i++)
        assert_in_range(bulk[i]->longest_turn_ns, 15 * MICROSECOND, 30 * MICROSECOND);
    sensitive->tenant.objects.contexts = 1;
    terms_set(&latency, TERM_CLASS, CLASS_LATENCY);
    port_tenant_set_terms(&sensitive->tenant, &latency);
    measure();
    for (size_t i = 0; i < ARRAY_SIZE(bulk); i++)
        assert_in_range(bulk[i]->longest_turn_ns, 1, 3 * MICROSECOND);
    close_ports();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_port_of_its_own_gains_an_account_nothing),
        cmocka_unit_test(more_ports_only_divide_an_accounts_share),
        cmocka_unit_test(a_port_without_isolation_gains_an_account_nothing),
        cmocka_unit_test(a_slow_link_stays_full_and_is_divided_by_weight),
        cmocka_unit_test(a_link_that_is_faster_than_the_engine_gains_an_account_nothing),
        cmocka_unit_test(a_minimum_holds_against_a_heavy_account_on_another_port),
        cmocka_unit_test(a_minimum_on_every_port_leaves_the_other_accounts_their_part),
        cmocka_unit_test(a_latency_tenant_shortens_the_turns_on_other_ports),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
