/* How tenants share a simulated network, when the bottleneck is a wire, a switch or a receiver. */
#include <stdlib.h>

#include "host/nic/link/path.h"
#include "program.h"
#include "sched/congestion.h"
#include "unit/unit.h"

#define GBIT UINT64_C(1000000000)
#define MOST_LOADS 6
#define MOST_QPS 16
#define MOST_SAMPLES 20000
#define MEASURED_NS (60 * MILLISECOND)

enum stall {
    NO_STALL,
    NO_PEER,     /* The peer QPs never become ready. */
    NO_RECEIVES, /* The peer QPs respond with RNR NAKs. */
    NO_COPIES, /* The requester's memory is staged, and the requester executes no bounce request. */
};

/* Two tenants, one of which keeps `depth` requests posted on each of its QPs. */
struct load {
    int from, to; /* Hosts. */
    enum ibv_qp_type type;
    enum ibv_wr_opcode opcode;
    uint32_t size, depth, qp_count, weight;
    enum stall stall;

    struct program requester, responder;
    struct test_qp qps[MOST_QPS], peers[MOST_QPS];
    uint64_t posted_ns, bytes_before;
    uint64_t samples[MOST_SAMPLES];
    uint32_t sample_count;

    double gbps;        /* Measured at the responder. */
    uint64_t median_ns; /* From post to completion, with a depth of one. */
};

static struct load loads[MOST_LOADS];
static uint32_t load_count;

static struct load *add(int from, int to, enum ibv_qp_type type, enum ibv_wr_opcode opcode,
                        uint32_t size, uint32_t depth, uint32_t qp_count)
{
    struct load *load = &loads[load_count++];

    *load = (struct load){from, to, type, opcode, size, depth, qp_count, .weight = 1};
    return load;
}

static struct load *add_bulk(int from, int to, enum ibv_wr_opcode opcode, uint32_t qp_count)
{
    return add(from, to, IBV_QPT_RC, opcode, MIB, 4, qp_count);
}

static struct load *add_probe(int from, int to)
{
    return add(from, to, IBV_QPT_RC, IBV_WR_RDMA_WRITE, 16, 1, 1);
}

static void open_load(struct load *load)
{
    program_open(&load->requester, &network.hosts[load->from],
                 load->stall == NO_COPIES ? MEMORY_BYTES : 0);
    program_open(&load->responder, &network.hosts[load->to], 0);
    port_tenant_set_terms(&load->requester.tenant,
                          &(struct terms){.values[TERM_WEIGHT] = load->weight});
    for (uint32_t i = 0; i < load->qp_count; i++) {
        test_qp_create(&load->qps[i], &load->requester, load->type);
        test_qp_create(&load->peers[i], &load->responder, load->type);
        test_qp_connect(&load->qps[i], &load->peers[i], test_qp_default_attributes());
        if (load->stall != NO_PEER)
            test_qp_connect(&load->peers[i], &load->qps[i], test_qp_default_attributes());
    }
}

static void feed(struct load *load)
{
    const struct cqe *completion;

    for (uint32_t i = 0; i < load->qp_count; i++) {
        struct test_qp *local = &load->qps[i], *peer = &load->peers[i];

        while ((completion = test_qp_poll_send(local))) {
            assert_int_equal(completion->status, IBV_WC_SUCCESS);
            if (load->sample_count < MOST_SAMPLES)
                load->samples[load->sample_count++] = network.now_ns - load->posted_ns;
        }
        while (test_qp_poll_receive(peer))
            continue;
        while (load->opcode == IBV_WR_SEND && load->stall != NO_RECEIVES &&
               peer->receives - peer->polled_receives < QUEUE_DEPTH)
            test_qp_post_receive(peer, 0, load->size + GRH_BYTES);
        while (local->sends - local->polled_sends < load->depth) {
            test_qp_post_send(local, peer,
                              (struct work){.opcode = load->opcode, .size = load->size});
            load->posted_ns = network.now_ns;
        }
    }
}

static void run_for(uint64_t time_ns)
{
    for (uint64_t end_ns = network.now_ns + time_ns; network.now_ns < end_ns;) {
        for (struct load *load = loads; load < loads + load_count; load++)
            feed(load);
        network_tick(MICROSECOND);
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void start_loads(void)
{
    for (struct load *load = loads; load < loads + load_count; load++)
        open_load(load);
    run_for(MEASURED_NS / 2);
}

/* Measures the loads that have been started, and then closes the loads and the network. */
static void finish_loads(void)
{
    for (struct load *load = loads; load < loads + load_count; load++) {
        load->bytes_before = load->responder.tenant.counters.target_bytes;
        load->sample_count = 0;
    }
    network.overflows = 0;
    run_for(MEASURED_NS);
    for (struct load *load = loads; load < loads + load_count; load++) {
        qsort(load->samples, load->sample_count, sizeof(*load->samples), compare);
        load->median_ns = load->samples[load->sample_count / 2];
        load->gbps = 8.0 *
                     (double)(load->responder.tenant.counters.target_bytes - load->bytes_before) /
                     MEASURED_NS;
        if (load->depth == 1)
            print_message("  median %.1f us\n", (double)load->median_ns / MICROSECOND);
        else
            print_message("  %.3f Gb/s\n", load->gbps);
        program_close(&load->requester);
        program_close(&load->responder);
    }
    load_count = 0;
    network_close();
}

static void measure(void)
{
    start_loads();
    finish_loads();
}

static void expect_between(double value, double low, double high)
{
    if (!(value >= low && value <= high))
        fail_msg("%.3f is not between %.3f and %.3f", value, low, high);
}

enum bottleneck {
    AT_SENDER,
    AT_SWITCH,
};

/*
 * Opens a network in which the path from host 0 to host 1 carries 1 Gb/s, behind an unlimited
 * queue.
 */
static void open_slow(enum bottleneck bottleneck)
{
    load_count = 0;
    network_open(2, 3, false);
    network.delay_ns = 15 * MICROSECOND;
    (bottleneck == AT_SENDER ? &network.hosts[0].out : &network.hosts[1].in)->rate_bps = GBIT;
}

static uint64_t median_alone_ns(enum bottleneck bottleneck)
{
    open_slow(bottleneck);

    const struct load *probe = add_probe(0, 1);
    measure();
    return probe->median_ns;
}

static void expect_protected(enum bottleneck bottleneck, struct load bulk_shape, double least_gbps)
{
    uint64_t alone_ns = median_alone_ns(bottleneck);

    open_slow(bottleneck);

    const struct load *probe = add_probe(0, 1);
    const struct load *bulk = add(bulk_shape.from, bulk_shape.to, bulk_shape.type,
                                  bulk_shape.opcode, bulk_shape.size, 16, 4);
    measure();
    assert_in_range(probe->median_ns, alone_ns, 3 * alone_ns);
    expect_between(bulk->gbps, least_gbps, 1);
}

TEST(latency_is_kept_beside_writes)
{
    for (enum bottleneck each = AT_SENDER; each <= AT_SWITCH; each++)
        expect_protected(each, (struct load){0, 1, IBV_QPT_RC, IBV_WR_RDMA_WRITE, .size = MIB},
                         0.9);
}

TEST(latency_is_kept_beside_the_responses_to_another_hosts_reads)
{
    expect_protected(AT_SENDER, (struct load){2, 0, IBV_QPT_RC, IBV_WR_RDMA_READ, .size = MIB},
                     0.85);
}

TEST(latency_is_kept_beside_a_flood_that_nothing_acknowledges)
{
    expect_protected(AT_SENDER, (struct load){0, 1, IBV_QPT_UC, IBV_WR_RDMA_WRITE, .size = MIB},
                     0.85);
    expect_protected(AT_SENDER, (struct load){0, 1, IBV_QPT_UD, IBV_WR_SEND, .size = 4096}, 0.85);
}

TEST(latency_is_kept_beside_a_third_hosts_writes_to_the_server)
{
    expect_protected(AT_SWITCH, (struct load){2, 1, IBV_QPT_RC, IBV_WR_RDMA_WRITE, .size = MIB},
                     0.9);
}

TEST(qps_in_trouble_cannot_keep_the_window_from_others)
{
    for (enum stall stall = NO_PEER; stall <= NO_COPIES; stall++) {
        open_slow(AT_SWITCH);
        network.hosts[1].in.rate_bps = 10 * GBIT;
        add_bulk(0, 1, stall == NO_COPIES ? IBV_WR_RDMA_READ : IBV_WR_SEND, MOST_QPS)->stall =
            stall;

        const struct load *bulk = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 1);
        measure();
        expect_between(bulk->gbps, 4, 10);
    }
}

TEST(more_qps_gain_nothing)
{
    for (int reads = 0; reads <= 1; reads++) {
        enum ibv_wr_opcode opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;

        open_slow(AT_SWITCH);

        const struct load *one = add_bulk(reads, !reads, opcode, 1);
        const struct load *many = add_bulk(reads, !reads, opcode, MOST_QPS);
        measure();
        expect_between(one->gbps / many->gbps, 0.95, 1.05);
        expect_between(one->gbps + many->gbps, 0.95, 1);
    }
}

TEST(weights_divide_a_path)
{
    open_slow(AT_SWITCH);

    struct load *heavy = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 1);
    const struct load *light = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 8);
    heavy->weight = 3;
    measure();
    expect_between(heavy->gbps / light->gbps, 2.8, 3.2);
}

static void set_isolation(struct port *port, enum isolation isolation)
{
    port_set_isolation(port, isolation);
    paths_follow_isolation(port->link, port->engine);
}

TEST(a_path_follows_a_change_of_isolation)
{
    for (int isolates = 0; isolates < 2; isolates++) {
        open_slow(AT_SWITCH);

        struct port *port = network.hosts[0].nic->ports;
        struct load *heavy = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 1);
        const struct load *light = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 8);
        heavy->weight = 3;
        set_isolation(port, isolates ? ISOLATION_OFF : ISOLATION_ENGINE);
        start_loads();
        set_isolation(port, isolates ? ISOLATION_ENGINE : ISOLATION_OFF);
        finish_loads();
        expect_between(heavy->gbps / light->gbps, isolates ? 2.8 : 0.1, isolates ? 3.2 : 0.2);
        expect_between(heavy->gbps + light->gbps, 0.9, 1);
    }
}

TEST(small_requests_take_no_more_than_their_share)
{
    open_slow(AT_SWITCH);
    add(0, 1, IBV_QPT_RC, IBV_WR_RDMA_WRITE, 512, QUEUE_DEPTH, MOST_QPS);

    const struct load *bulk = add_bulk(0, 1, IBV_WR_RDMA_WRITE, 1);
    measure();
    expect_between(bulk->gbps, 0.4, 0.6);
}

static void open_incast(uint32_t senders, enum ibv_qp_type type, struct hop port)
{
    load_count = 0;
    network_open(2, senders + 1, false);
    network.hosts[0].in = port;
    for (uint32_t i = 1; i <= senders; i++)
        add((int)i, 0, type, IBV_WR_RDMA_WRITE, 64 * KIB, 32, i);
}

static void expect_even(uint32_t senders, double least_gbps, double tolerance)
{
    double total = 0;

    for (uint32_t i = 0; i < senders; i++)
        total += loads[i].gbps;
    expect_between(total, least_gbps, 1000);
    for (uint32_t i = 0; i < senders; i++)
        expect_between(loads[i].gbps * senders / total, 1 - tolerance, 1 + tolerance);
}

TEST(incast_is_even_behind_a_deep_queue)
{
    open_incast(4, IBV_QPT_RC, (struct hop){10 * GBIT, .limit_bytes = 2 * MIB});
    measure();
    assert_int_equal(network.overflows, 0);
    expect_even(4, 9.5, 0.15);
}

/* Losses then determine the rates, and a host with more QPs loses less time to each loss. */
TEST(incast_starves_nobody_behind_a_shallow_queue)
{
    open_incast(4, IBV_QPT_RC, (struct hop){10 * GBIT, .limit_bytes = 128 * KIB});
    measure();
    assert_true(network.overflows > 0);
    expect_even(4, 7.5, 0.6);
}

TEST(incast_is_even_when_the_receiver_is_slow)
{
    open_incast(1, IBV_QPT_RC, (struct hop){.rate_bps = 100 * GBIT});
    network.hosts[0].nic->engine->work_per_ns = 4;
    measure();

    double alone_gbps = loads[0].gbps;
    open_incast(4, IBV_QPT_RC, (struct hop){.rate_bps = 100 * GBIT});
    network.hosts[0].nic->engine->work_per_ns = 4;
    measure();
    expect_even(4, 0.85 * alone_gbps, 0.15);
}

TEST(marks_slow_senders_that_get_no_acknowledgements)
{
    open_incast(4, IBV_QPT_UC, (struct hop){10 * GBIT, MIB, .mark_bytes = 100 * KIB});
    measure();
    assert_int_equal(network.overflows, 0);
    expect_even(4, 8, 0.25);
}

TEST(flood_at_a_slow_receiver_is_notified_and_nobody_else)
{
    load_count = 0;
    network_open(2, 3, false);
    network.hosts[0].nic->engine->work_per_ns = 4;

    const struct load *flood = add(1, 0, IBV_QPT_UC, IBV_WR_RDMA_WRITE, 64 * KIB, 32, 4);
    const struct load *probe = add_probe(2, 0);
    measure();
    assert_true(flood->requester.tenant.counters.received_cnps > 0);
    assert_int_equal(probe->responder.tenant.counters.sent_cnps, 0);
    assert_int_equal(probe->requester.tenant.counters.resent_packets, 0);
    assert_in_range(probe->median_ns, 1, 80 * MICROSECOND);
    /* While the probe runs, each turn is one packet, which limits the receiver to 5.4 Gb/s. */
    expect_between(flood->gbps, 4, 8);
}

TEST(one_loss_in_a_hundred_leaves_much_of_the_bandwidth)
{
    double gbps[2];

    for (int loses = 0; loses <= 1; loses++) {
        open_incast(1, IBV_QPT_RC, (struct hop){.rate_bps = 25 * GBIT});
        network.lost_per_mille = 10 * loses;
        measure();
        gbps[loses] = loads[0].gbps;
    }
    expect_between(gbps[0], 23, 25);
    expect_between(gbps[1] / gbps[0], 0.4, 1);
}

TEST(path_that_has_grown_longer_is_filled_again)
{
    struct congestion congestion;
    uint64_t now_ns = 0;

    congestion_init(&congestion, 4 * MIB);
    for (uint64_t base_ns = 50 * MICROSECOND; base_ns <= 2 * MILLISECOND; base_ns *= 40) {
        /* The path carries one byte each nanosecond. */
        for (uint64_t end_ns = now_ns + 15 * SECOND; now_ns < end_ns;) {
            uint64_t delay_ns = max_u64(base_ns, congestion.window_bytes);

            congestion.was_full = true;
            congestion_observe(&congestion, 4 * KIB, delay_ns, false, now_ns += delay_ns);
        }
        assert_in_range(congestion.window_bytes, base_ns, base_ns + 250 * KIB);
    }
}

TEST(long_fast_path_is_filled)
{
    open_incast(1, IBV_QPT_RC, (struct hop){.rate_bps = 10 * GBIT});
    network.delay_ns = 500 * MICROSECOND;
    measure();
    expect_between(loads[0].gbps, 9, 10);
}

TEST(slow_system_calls_do_not_shrink_the_bursts)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        network_open(1, 2, false);
        network.send_call_ns = 20 * MICROSECOND;

        const struct load *bulk = add_bulk(0, 1, opcodes[i], 1);
        measure();
        /* Sending one packet in each call would give 1.6 Gb/s. */
        expect_between(bulk->gbps, 15, 25);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latency_is_kept_beside_writes),
        cmocka_unit_test(latency_is_kept_beside_the_responses_to_another_hosts_reads),
        cmocka_unit_test(latency_is_kept_beside_a_flood_that_nothing_acknowledges),
        cmocka_unit_test(latency_is_kept_beside_a_third_hosts_writes_to_the_server),
        cmocka_unit_test(qps_in_trouble_cannot_keep_the_window_from_others),
        cmocka_unit_test(more_qps_gain_nothing),
        cmocka_unit_test(weights_divide_a_path),
        cmocka_unit_test(a_path_follows_a_change_of_isolation),
        cmocka_unit_test(small_requests_take_no_more_than_their_share),
        cmocka_unit_test(incast_is_even_behind_a_deep_queue),
        cmocka_unit_test(incast_starves_nobody_behind_a_shallow_queue),
        cmocka_unit_test(incast_is_even_when_the_receiver_is_slow),
        cmocka_unit_test(marks_slow_senders_that_get_no_acknowledgements),
        cmocka_unit_test(flood_at_a_slow_receiver_is_notified_and_nobody_else),
        cmocka_unit_test(one_loss_in_a_hundred_leaves_much_of_the_bandwidth),
        cmocka_unit_test(path_that_has_grown_longer_is_filled_again),
        cmocka_unit_test(long_fast_path_is_filled),
        cmocka_unit_test(slow_system_calls_do_not_shrink_the_bursts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
