/* The governor's decisions, from synthetic reports. simulation_test.c checks their effects. */
#include "governor/governor.h"

#include "random.h"
#include "unit.h"

#define GBIT UINT64_C(1000000000)
#define MAX_TENANTS 8

/* What a gate does in each millisecond. */
struct gate_load {
    uint64_t qps, requests, size_bytes;
    bool drains;
};

static const struct gate_load no_qps = {0};
static const struct gate_load idle = {.qps = 1};
static const struct gate_load latency = {
    .qps = 1, .requests = 100, .size_bytes = 16, .drains = true};
static const struct gate_load rate = {.qps = 16, .requests = 20000, .size_bytes = 16};
static const struct gate_load bulk = {.qps = 16, .requests = 6, .size_bytes = MIB};

static const enum shaping shapings[] = {SHAPING_WINDOW, SHAPING_PREEMPT, SHAPING_NONE};

struct port {
    struct governor governor;
    struct governor_tenant tenants[MAX_TENANTS];
    struct governor_gate gates[MAX_TENANTS];
    struct gate_load loads[MAX_TENANTS];
    size_t count;
    uint64_t now_ns, due_ns;
};

static void open_port(struct port *port, struct governor_settings settings)
{
    *port = (struct port){.now_ns = 100 * SECOND};
    governor_init(&port->governor, &settings);
}

static const struct gate_policy *add_gate(struct port *port, size_t tenant,
                                          struct gate_load gate_load)
{
    port->loads[port->count] = gate_load;
    governor_add_gate(&port->tenants[tenant], &port->gates[port->count]);
    return &port->gates[port->count++].policy;
}

static const struct gate_policy *add_tenant(struct port *port, struct gate_load gate_load)
{
    governor_add_tenant(&port->governor, &port->tenants[port->count]);
    return add_gate(port, port->count, gate_load);
}

static void report_load(struct governor_gate *gate, const struct gate_load *gate_load)
{
    struct gate_report *report = &gate->report;
    struct direction_report *out = &report->directions[DIRECTION_OUT];

    report->epoch = gate->policy.epoch;
    report->live_qps = gate_load->qps;
    report->requests += gate_load->requests;
    report->bursts += gate_load->drains ? gate_load->requests : 0;
    report->posted_bytes = report->requested_bytes += gate_load->requests * gate_load->size_bytes;
    report->held_requests = report->busy_qps =
        gate_load->requests && !gate_load->drains ? gate_load->qps : 0;
    out->posted_cost = out->completed_cost =
        report->posted_bytes + report->requests * COST_PER_REQUEST;
    out->least_delay_ns[14] = gate_load->requests ? 3000 : 0;
}

static void run(struct port *port, int epochs)
{
    for (int epoch = 0; epoch < epochs; epoch++) {
        for (size_t i = 0; i < port->count; i++)
            report_load(&port->gates[i], &port->loads[i]);
        port->due_ns = governor_run(&port->governor, port->now_ns += MILLISECOND);
    }
}

static void assert_unshaped(const struct gate_policy *policy)
{
    assert_memory_equal(policy, &(struct gate_policy){.epoch = policy->epoch}, sizeof(*policy));
}

static double waits_per_chunk(const struct gate_policy *policy)
{
    return (double)(policy->chunk_bytes + COST_PER_REQUEST) / policy->turn_cost - 1;
}

TEST(a_port_with_no_gate_needs_no_epoch)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_WINDOW});
    add_tenant(&port, bulk);
    run(&port, 1);
    assert_int_not_equal(port.due_ns, NEVER);
    governor_remove_gate(&port.gates[0]);
    run(&port, 1);
    assert_int_equal(port.due_ns, NEVER);
}

TEST(a_tenant_has_a_window_even_alone_but_is_timed_only_beside_another)
{
    for (size_t i = 0; i < ARRAY_SIZE(shapings); i++) {
        struct port port;
        bool shapes = shapings[i] != SHAPING_NONE;

        open_port(&port, (struct governor_settings){.shaping = shapings[i]});
        const struct gate_policy *policy = add_tenant(&port, bulk);
        add_tenant(&port, no_qps);
        add_gate(&port, 0, latency);
        for (int step = 0; step < 3; step++) {
            port.loads[1] = step == 1 ? latency : no_qps;
            run(&port, 5);
            assert_int_equal(policy->window[DIRECTION_OUT] > 0, shapes);
            assert_int_equal(port.gates[0].untimed_cost > 0, shapes && step != 1);
        }
        if (!shapes)
            assert_unshaped(policy);
    }
}

TEST(beside_an_idle_neighbour_a_millisecond_of_work_is_in_the_device)
{
    for (size_t i = 0; shapings[i] != SHAPING_NONE; i++) {
        struct port port;

        open_port(&port, (struct governor_settings){.shaping = shapings[i]});
        const struct gate_policy *policy = add_tenant(&port, bulk);
        add_tenant(&port, idle);
        run(&port, 10);
        assert_in_range(policy->window[DIRECTION_OUT], 6 * MIB, 7 * MIB);
        assert_int_equal(policy->chunk_bytes, 256 * KIB);
        assert_int_equal(policy->turn_cost + policy->running_qps, 0);
        assert_true(policy->overdue_ns >= 2 * MILLISECOND);
        assert_true(port.due_ns <= port.now_ns + 2 * MILLISECOND);
    }
}

TEST(a_maximum_rate_is_divided_by_need)
{
    static const struct gate_load modest = {1, 1, 125000, true}; /* 1 Gb/s. */
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_NONE});
    const struct gate_policy *first = add_tenant(&port, bulk), *second = add_gate(&port, 0, bulk);
    const struct gate_policy *small = add_gate(&port, 0, modest), *none = add_gate(&port, 0, idle);
    port.tenants[0].own.caps[CAP_BITS] = 10 * GBIT;
    run(&port, 3);
    assert_int_equal(first->caps[CAP_BITS], second->caps[CAP_BITS]);
    assert_in_range(first->caps[CAP_BITS], 4 * GBIT, 5 * GBIT);
    assert_in_range(small->caps[CAP_BITS], GBIT, 3 * GBIT / 2);
    assert_in_range(none->caps[CAP_BITS], 1, GBIT / 4);
    assert_in_range(2 * first->caps[CAP_BITS] + small->caps[CAP_BITS] + none->caps[CAP_BITS],
                    10 * GBIT - 4, 10 * GBIT);
    assert_in_range(first->chunk_bytes, 490000, 625000);

    port.tenants[0].own.caps[CAP_BITS] = 1000;
    run(&port, 1);
    assert_int_equal(first->chunk_bytes, CHUNK_MULTIPLE);
}

TEST(preempt_cuts_and_waits_only_beside_a_sensitive_tenant)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT});
    const struct gate_policy *policy = add_tenant(&port, bulk), *other = add_tenant(&port, bulk);
    run(&port, 5);
    assert_int_equal(policy->chunk_bytes + policy->turn_cost, 0);
    assert_int_equal(policy->running_qps, 1);

    port.loads[1] = latency;
    run(&port, 10);
    assert_int_equal(policy->chunk_bytes, 16 * KIB);
    assert_float_equal(waits_per_chunk(policy), 1, 0.01);
    assert_int_equal(other->chunk_bytes + other->turn_cost + other->running_qps, 0);

    port.loads[1] = idle;
    run(&port, CLASS_MEMORY_NS / MILLISECOND);
    assert_int_equal(policy->turn_cost, 0);
}

TEST(a_tenant_may_ask_for_finer_chunks_and_more_waits_than_the_operator_but_not_for_less)
{
    static const struct {
        uint64_t operators[2], tenants[2], chunk_bytes;
        double waits;
    } cases[] = {
        {{0, 0}, {64 * KIB, 4 * KIB}, 64 * KIB, 16},
        {{0, 0}, {0, GOVERNOR_NO_WAITS}, 16 * KIB, 0},
        {{16 * KIB, KIB}, {0, 0}, 16 * KIB, 16},
        {{16 * KIB, KIB}, {MIB, GOVERNOR_NO_WAITS}, 16 * KIB, 16},
        {{MIB, 8 * KIB}, {35000, 512}, 32 * KIB, 64},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct port port;

        open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT,
                                                    .chunk_bytes = cases[i].operators[0],
                                                    .bytes_per_wait = cases[i].operators[1]});
        const struct gate_policy *policy = add_tenant(&port, bulk);
        const struct gate_policy *sensitive = add_tenant(&port, rate);
        port.tenants[0].chunk_bytes = cases[i].tenants[0];
        port.tenants[0].bytes_per_wait = cases[i].tenants[1];
        run(&port, 20);
        assert_int_equal(policy->chunk_bytes, cases[i].chunk_bytes);
        assert_float_equal(policy->turn_cost ? waits_per_chunk(policy) : 0, cases[i].waits, 0.2);
        /* The rate tenant does not have to match those WAITs. */
        assert_true(!sensitive->turn_cost || sensitive->turn_cost > SMALL_TURN_COST / 4);
    }
}

TEST(qps_that_the_nic_needs_are_dealt_evenly_unless_requests_are_large)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT,
                                                .nic_rate_bps = 100 * GBIT,
                                                .nic_qp_messages_per_s = 12400000,
                                                .nic_qps = 8});
    const struct gate_policy *first = add_tenant(&port, rate), *second = add_tenant(&port, rate);
    run(&port, 5);
    assert_int_equal(first->running_qps, 4);
    assert_int_equal(second->running_qps, 4);

    port.loads[1].qps = 1;
    run(&port, 5);
    assert_int_equal(first->running_qps, 7);
    assert_int_not_equal(first->turn_cost, 0);

    port.loads[1] = bulk;
    run(&port, 5);
    assert_int_equal(first->running_qps, 1);
}

TEST(the_qps_that_a_nic_needs_are_measured)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT});
    const struct gate_policy *policy = add_tenant(&port, (struct gate_load){1, 5000, 16, false});
    add_tenant(&port, idle);
    run(&port, 10);
    port.loads[0] = rate;
    port.loads[1] = latency;
    run(&port, 10);
    assert_int_equal(policy->running_qps, 4);
}

TEST(a_fifth_bulk_tenant_brings_slices_by_weight_that_cover_the_cycle)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT});
    for (int i = 0; i < 4; i++)
        add_tenant(&port, bulk);
    add_tenant(&port, idle);
    const struct gate_policy *sensitive = add_tenant(&port, latency);
    port.tenants[0].own.weight = 2;
    run(&port, 5);
    assert_int_equal(port.gates[0].policy.cycle_ns, 0);

    port.loads[4] = bulk;
    run(&port, 5);
    assert_int_equal(sensitive->cycle_ns, 0);
    assert_in_range(port.gates[0].policy.slice_ns / 2, port.gates[1].policy.slice_ns - 1,
                    port.gates[1].policy.slice_ns + 1);
    for (size_t i = 0; i < 5; i++) {
        const struct gate_policy *policy = &port.gates[i].policy;
        uint64_t next_ns = i < 4 ? port.gates[i + 1].policy.slice_start_ns : policy->cycle_ns;

        assert_int_equal(policy->cycle_ns, 5 * MILLISECOND);
        assert_in_range(next_ns, policy->slice_start_ns + policy->slice_ns * 3 / 4,
                        policy->slice_start_ns + policy->slice_ns - 1);
    }
}

TEST(a_stalled_tenant_costs_its_neighbour_no_waits)
{
    struct port port;

    open_port(&port, (struct governor_settings){.shaping = SHAPING_PREEMPT});
    const struct gate_policy *policy = add_tenant(&port, bulk);
    add_tenant(&port, bulk);
    port.tenants[1].own.weight = 10;
    run(&port, 5);
    assert_int_not_equal(policy->turn_cost, 0);

    for (int epoch = 0; epoch < 100; epoch++) {
        report_load(&port.gates[0], &bulk);
        governor_run(&port.governor, port.now_ns += MILLISECOND);
    }
    assert_int_equal(policy->turn_cost, 0);
}

static void scribble(struct random *random, struct governor_gate *gate)
{
    uint64_t words[sizeof(gate->report) / sizeof(uint64_t)];

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = random_below(random, 4) ? random_next(random) >> random_below(random, 64) : 0;
    memcpy(&gate->report, words, sizeof(words));
    if (random_below(random, 2))
        gate->report.epoch = gate->policy.epoch;
}

static void assert_sound(const struct gate_policy *policy)
{
    assert_int_equal(policy->chunk_bytes % CHUNK_MULTIPLE, 0);
    assert_true(policy->slice_ns <= policy->cycle_ns && !policy->slice_ns == !policy->cycle_ns);
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        if (policy->window[direction]) {
            assert_in_range(policy->window[direction], MIN_WINDOW, INT64_MAX);
            assert_in_range(policy->overdue_ns, 2 * MILLISECOND, 10 * SECOND);
        }
    }
}

TEST(garbage_in_the_reports_gives_sound_policies_and_lifts_no_maximum_rate)
{
    struct random random = {1};

    for (size_t i = 0; i < ARRAY_SIZE(shapings); i++) {
        struct port port;

        open_port(&port, (struct governor_settings){.shaping = shapings[i]});
        const struct gate_policy *first = add_tenant(&port, idle);
        while (port.count < MAX_TENANTS - 1)
            add_tenant(&port, idle);
        const struct gate_policy *second = add_gate(&port, 0, idle);
        for (int epoch = 0; epoch < 5000; epoch++) {
            struct governor_tenant *tenant = &port.tenants[epoch % (MAX_TENANTS - 1)];

            tenant->account = random_below(&random, 3);
            tenant->own.weight = (uint32_t)random_next(&random) >> random_below(&random, 32);
            port.tenants[0].own.caps[CAP_BITS] =
                (random_next(&random) >> random_below(&random, 64)) | 2;
            for (size_t gate = 0; gate < port.count; gate++)
                scribble(&random, &port.gates[gate]);
            port.now_ns += random_below(&random, UINT64_C(1) << random_below(&random, 28));
            assert_in_range(governor_run(&port.governor, port.now_ns), port.now_ns + 1,
                            port.now_ns + 100 * MILLISECOND);
            for (size_t gate = 0; gate < port.count; gate++)
                assert_sound(&port.gates[gate].policy);
            assert_in_range(first->caps[CAP_BITS], 1, port.tenants[0].own.caps[CAP_BITS]);
            assert_in_range(second->caps[CAP_BITS], 1,
                            port.tenants[0].own.caps[CAP_BITS] - first->caps[CAP_BITS]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_port_with_no_gate_needs_no_epoch),
        cmocka_unit_test(a_tenant_has_a_window_even_alone_but_is_timed_only_beside_another),
        cmocka_unit_test(beside_an_idle_neighbour_a_millisecond_of_work_is_in_the_device),
        cmocka_unit_test(a_maximum_rate_is_divided_by_need),
        cmocka_unit_test(preempt_cuts_and_waits_only_beside_a_sensitive_tenant),
        cmocka_unit_test(
            a_tenant_may_ask_for_finer_chunks_and_more_waits_than_the_operator_but_not_for_less),
        cmocka_unit_test(qps_that_the_nic_needs_are_dealt_evenly_unless_requests_are_large),
        cmocka_unit_test(the_qps_that_a_nic_needs_are_measured),
        cmocka_unit_test(a_fifth_bulk_tenant_brings_slices_by_weight_that_cover_the_cycle),
        cmocka_unit_test(a_stalled_tenant_costs_its_neighbour_no_waits),
        cmocka_unit_test(garbage_in_the_reports_gives_sound_policies_and_lifts_no_maximum_rate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
