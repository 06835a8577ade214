/* A port that models a NIC's timing, with real QPs on virtual time. */
#include "host/nic/nic.h"
#include "program.h"
#include "unit/unit.h"

#define DELAY_NS (200 * MICROSECOND)
/* The simulation's clock advances a microsecond at a time, and the engine's work takes time too. */
#define TOLERANCE_NS (6 * MICROSECOND)
#define MOST_QPS 16
#define MEASURED_NS (100 * MILLISECOND)

static struct program requester, responder;
static struct test_qp qps[MOST_QPS], peers[MOST_QPS];
static uint32_t qp_count;

static void open_qps(enum ibv_qp_type type, uint32_t count, uint32_t responder_host)
{
    program_open(&requester, &network.hosts[0], 0);
    program_open(&responder, &network.hosts[responder_host], 0);
    for (qp_count = 0; qp_count < count; qp_count++) {
        test_qp_create(&qps[qp_count], &requester, type);
        test_qp_create(&peers[qp_count], &responder, type);
        test_qp_connect(&qps[qp_count], &peers[qp_count], test_qp_default_attributes());
        test_qp_connect(&peers[qp_count], &qps[qp_count], test_qp_default_attributes());
    }
}

static void open_port(struct port_model model, enum ibv_qp_type type, uint32_t count)
{
    network_open(1, 1, false);
    nic_set_model(network.hosts->nic, 0, &model);
    open_qps(type, count, 0);
}

static void close_port(void)
{
    for (uint32_t i = 0; i < qp_count; i++) {
        test_qp_destroy(&qps[i]);
        test_qp_destroy(&peers[i]);
    }
    program_close(&requester);
    program_close(&responder);
    network_close();
}

static void post(uint32_t qp, enum ibv_wr_opcode opcode)
{
    test_qp_post_send(&qps[qp], &peers[qp], (struct work){.opcode = opcode, .size = 8});
}

/* Returns the time of the next completion, which must be a success. */
static uint64_t await(const struct cqe *(*poll)(struct test_qp *test_qp), struct test_qp *test_qp)
{
    uint64_t deadline_ns = network.now_ns + SECOND;
    const struct cqe *completion;

    while (!(completion = poll(test_qp)) && network.now_ns < deadline_ns)
        network_tick(MICROSECOND);
    assert_true(completion && completion->status == IBV_WC_SUCCESS);
    return network.now_ns;
}

static void expect_time(uint64_t time_ns, uint64_t expected_ns)
{
    assert_in_range(time_ns, expected_ns, expected_ns + TOLERANCE_NS);
}

/* Keeps `depth` requests posted on each QP. Returns the completions a second. */
static double measure_rate(enum ibv_wr_opcode opcode, uint32_t depth)
{
    uint64_t start_ns = network.now_ns + 10 * MILLISECOND, count = 0;

    while (network.now_ns < start_ns + MEASURED_NS) {
        for (uint32_t i = 0; i < qp_count; i++) {
            for (const struct cqe *completion; (completion = test_qp_poll_send(&qps[i]));) {
                assert_int_equal(completion->status, IBV_WC_SUCCESS);
                count += network.now_ns >= start_ns;
            }
            while (qps[i].sends - qps[i].polled_sends < depth)
                post(i, opcode);
        }
        network_tick(MICROSECOND);
    }
    return (double)count * SECOND / MEASURED_NS;
}

static void expect_rate(struct port_model model, uint32_t count, double expected_per_s)
{
    open_port(model, IBV_QPT_RC, count);
    assert_float_equal(measure_rate(IBV_WR_RDMA_WRITE, QUEUE_DEPTH) / expected_per_s, 1, 0.02);
    close_port();
}

TEST(a_send_arrives_after_one_delay_and_completes_after_two)
{
    open_port((struct port_model){.delay_ns = DELAY_NS}, IBV_QPT_RC, 1);
    for (int i = 0; i < 3; i++) {
        uint64_t start_ns = network.now_ns;

        test_qp_post_receive(peers, 0, 8);
        post(0, IBV_WR_SEND);
        expect_time(await(test_qp_poll_receive, peers) - start_ns, DELAY_NS);
        expect_time(await(test_qp_poll_send, qps) - start_ns, 2 * DELAY_NS);
    }
    close_port();
}

TEST(an_unreliable_send_waits_for_no_acknowledgement)
{
    static const enum ibv_qp_type types[] = {IBV_QPT_UC, IBV_QPT_UD};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        open_port((struct port_model){.delay_ns = DELAY_NS}, types[i], 1);

        uint64_t start_ns = network.now_ns;
        test_qp_post_receive(peers, 0, 100);
        post(0, IBV_WR_SEND);
        expect_time(await(test_qp_poll_receive, peers) - start_ns, DELAY_NS);
        expect_time(await(test_qp_poll_send, qps) - start_ns, DELAY_NS);
        close_port();
    }
}

TEST(requests_of_any_kind_overlap_their_delays)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_RDMA_WRITE};
    uint64_t posted_ns[ARRAY_SIZE(opcodes)];

    open_port((struct port_model){.delay_ns = DELAY_NS}, IBV_QPT_RC, 1);
    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        posted_ns[i] = network.now_ns;
        post(0, opcodes[i]);
        while (network.now_ns < posted_ns[i] + DELAY_NS / 4)
            network_tick(MICROSECOND);
    }
    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
        expect_time(await(test_qp_poll_send, qps) - posted_ns[i], 2 * DELAY_NS);
    close_port();
}

TEST(a_queue_moves_its_depth_in_each_round_trip)
{
    for (uint32_t depth = 1; depth <= QUEUE_DEPTH; depth *= 8) {
        open_port((struct port_model){.delay_ns = DELAY_NS}, IBV_QPT_RC, 1);
        assert_float_equal(measure_rate(IBV_WR_RDMA_READ, depth) * 2 * DELAY_NS / SECOND / depth,
                           0.95, 0.06);
        close_port();
    }
}

TEST(nine_qps_reach_the_ports_message_rate)
{
    const struct port_model model = {
        .link_messages_per_s = 90000, .qp_messages_per_s = 10000, .delay_ns = DELAY_NS};

    expect_rate(model, 1, 10000);
    expect_rate(model, 4, 40000);
    expect_rate(model, 9, 90000);
    expect_rate(model, 16, 90000);
}

TEST(an_idle_qp_saves_up_no_requests)
{
    open_port((struct port_model){.qp_messages_per_s = 10000}, IBV_QPT_RC, 1);
    for (int round = 0; round < 2; round++) {
        uint64_t start_ns = network.now_ns += SECOND;

        for (int i = 0; i < 4; i++)
            post(0, IBV_WR_RDMA_WRITE);
        for (uint64_t i = 0; i < 4; i++)
            expect_time(await(test_qp_poll_send, qps) - start_ns, i * 100 * MICROSECOND);
    }
    close_port();
}

TEST(more_qps_than_the_cache_holds_pay_for_misses)
{
    const struct port_model model = {.link_messages_per_s = 200000, .cached_qps = 8};

    expect_rate(model, 8, 200000);
    expect_rate(model, 9, SECOND / 6000.0);
}

static void expect_both_qps_to_get_a_turn(uint32_t size)
{
    network_open(1, 1, false);

    struct port *port = network.hosts->nic->ports;
    port->description.isolation = ISOLATION_OFF;
    port->wire_ns_per_byte = 8;
    port->has_wire = true;
    open_qps(IBV_QPT_RC, 2, 0);
    for (int i = 0; i < QUEUE_DEPTH; i++) {
        for (uint32_t qp = 0; qp < qp_count; qp++)
            test_qp_post_send(&qps[qp], &peers[qp],
                              (struct work){.opcode = IBV_WR_RDMA_WRITE, .size = size});
    }

    uint64_t start_ns = network.now_ns;
    for (uint32_t qp = 0; qp < qp_count; qp++)
        assert_in_range(await(test_qp_poll_send, &qps[qp]) - start_ns, 0, 8 * (2 * size + 8 * KIB));
    close_port();
}

/* A turn moves 2 KiB at 1 Gb/s. With some sizes, no turn would end at the end of a message. */
TEST(without_isolation_qps_take_turns_whatever_the_size_of_their_messages)
{
    for (uint32_t size = 1000; size < 8000; size += 250)
        expect_both_qps_to_get_a_turn(size);
}

TEST(requests_to_another_host_are_delayed_once_despite_losses)
{
    network_open(1, 2, false);
    nic_set_model(network.hosts->nic, 0,
                  &(struct port_model){.qp_messages_per_s = 10000, .delay_ns = DELAY_NS});
    open_qps(IBV_QPT_RC, 1, 1);

    uint64_t start_ns = network.now_ns;
    post(0, IBV_WR_RDMA_WRITE);
    expect_time(await(test_qp_poll_send, qps) - start_ns, 2 * DELAY_NS);
    network.lost_per_mille = 10;
    assert_float_equal(measure_rate(IBV_WR_RDMA_WRITE, QUEUE_DEPTH) / 10000, 0.95, 0.07);
    close_port();
}

/* With a retry every 40 us, the engine could not sleep, and on a busy core would lose time slices.
 */
TEST(a_send_that_finds_no_receive_for_long_retries_seldom)
{
    open_port((struct port_model){0}, IBV_QPT_RC, 1);
    post(0, IBV_WR_SEND);
    for (uint64_t end_ns = network.now_ns + SECOND; network.now_ns < end_ns;)
        network_tick(10 * MICROSECOND);
    assert_in_range(requester.tenant.counters.rnr_waits, 200, 300);

    uint64_t posted_ns = network.now_ns;
    test_qp_post_receive(peers, 0, 8);
    assert_in_range(await(test_qp_poll_send, qps) - posted_ns, 0, 5 * MILLISECOND + TOLERANCE_NS);
    close_port();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_send_arrives_after_one_delay_and_completes_after_two),
        cmocka_unit_test(a_send_that_finds_no_receive_for_long_retries_seldom),
        cmocka_unit_test(an_unreliable_send_waits_for_no_acknowledgement),
        cmocka_unit_test(requests_of_any_kind_overlap_their_delays),
        cmocka_unit_test(a_queue_moves_its_depth_in_each_round_trip),
        cmocka_unit_test(nine_qps_reach_the_ports_message_rate),
        cmocka_unit_test(an_idle_qp_saves_up_no_requests),
        cmocka_unit_test(more_qps_than_the_cache_holds_pay_for_misses),
        cmocka_unit_test(without_isolation_qps_take_turns_whatever_the_size_of_their_messages),
        cmocka_unit_test(requests_to_another_host_are_delayed_once_despite_losses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
