/* RC, UC and UD between two engines, on a link that loses, repeats, reorders and delays. */
#include <stdlib.h>

#include "program.h"
#include "roce/receiver.h"
#include "unit/unit.h"

#define SLOT_BYTES (20 * KIB)
#define TIMEOUT_NS (30 * SECOND)

/*
 * Each program's memory has a word for the peer's atomics, and then an area of slots for each use.
 */
enum area {
    AREA_OWN,
    AREA_TARGET,
    AREA_RECEIVES,
};

static struct program programs[2];
static struct test_qp qps[2];

static uint32_t slot(enum area area, uint32_t index)
{
    return 4 * KIB + (area * QUEUE_DEPTH + index % QUEUE_DEPTH) * SLOT_BYTES;
}

static void open_pair(uint64_t seed, enum ibv_qp_type type, struct ibv_qp_attr attributes,
                      uint32_t mapped_from)
{
    network_open(seed, 2, seed % 2);
    for (int i = 0; i < 2; i++) {
        program_open(&programs[i], &network.hosts[i], mapped_from);
        test_qp_create(&qps[i], &programs[i], type);
    }
    test_qp_connect(&qps[0], &qps[1], attributes);
    test_qp_connect(&qps[1], &qps[0], attributes);
}

static void close_pair(void)
{
    for (int i = 0; i < 2; i++) {
        const struct link *link = network.hosts[i].nic->links[0];

        program_close(&programs[i]);
        assert_int_equal(link->counters.corrupt_packets + link->counters.malformed_packets, 0);
        assert_int_equal(link->inbox.rx_packets_in_use + link->inbox.rx_buffers_in_use, 0);
        assert_true(list_is_empty(&link->hosts));
    }
    network_close();
}

static void tick(uint64_t start_ns)
{
    assert_true(network.now_ns - start_ns < TIMEOUT_NS);
    network_tick(MILLISECOND);
    for (int i = 0; i < 2; i++) {
        if (random_below(&network.random, 2))
            program_serve_staging(&programs[i]);
    }
}

static void pass_time(uint64_t time_ns)
{
    for (uint64_t start_ns = network.now_ns; network.now_ns - start_ns < time_ns;)
        tick(start_ns);
}

static enum ibv_wc_status await_send(struct test_qp *local)
{
    const struct cqe *completion;

    for (uint64_t start_ns = network.now_ns; !(completion = test_qp_poll_send(local));)
        tick(start_ns);
    return completion->status;
}

static uint8_t pattern(uint32_t seed, uint32_t position)
{
    return (seed * 131 + position * 7 + position / 251) % 255 + 1;
}

static void fill(uint8_t *bytes, uint32_t size, uint32_t seed)
{
    for (uint32_t i = 0; i < size; i++)
        bytes[i] = pattern(seed, i);
}

static void expect_filled(const uint8_t *bytes, uint32_t size, uint32_t seed)
{
    for (uint32_t i = 0; i < size; i++) {
        if (bytes[i] != pattern(seed, i))
            fail_msg("request %u has a wrong byte at %u of %u", seed, i, size);
    }
}

#define RANDOM_REQUESTS 600

/* One direction of random traffic. */
struct script {
    struct test_qp *local, *peer;
    struct work works[RANDOM_REQUESTS];
    /* The search for the request that matches the next receive starts here. */
    uint32_t next_received;
    uint64_t word; /* The value of the peer's word once all atomics posted so far have run. */
    uint64_t originals[RANDOM_REQUESTS];
};

static void post_random(struct script *script)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND,
                                                 IBV_WR_SEND_WITH_IMM,
                                                 IBV_WR_RDMA_WRITE,
                                                 IBV_WR_RDMA_READ,
                                                 IBV_WR_RDMA_READ,
                                                 IBV_WR_ATOMIC_CMP_AND_SWP,
                                                 IBV_WR_RDMA_WRITE_WITH_IMM,
                                                 IBV_WR_ATOMIC_FETCH_AND_ADD,
                                                 IBV_WR_ATOMIC_WRITE,
                                                 WR_FLUSH};
    static const uint32_t limits[] = {2, 300, 4200, SLOT_BYTES};
    uint32_t index = script->local->sends;
    struct work *work = &script->works[index];

    *work = (struct work){
        .opcode = opcodes[random_below(&network.random, ARRAY_SIZE(opcodes))],
        .offset = slot(AREA_OWN, index),
        .size = random_below(&network.random, limits[random_below(&network.random, 4)]),
        .remote_offset = slot(AREA_TARGET, index),
        .immediate = index,
    };
    if (verb_is_atomic(work->opcode) || work->opcode == IBV_WR_ATOMIC_WRITE) {
        bool adds = work->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

        work->size = sizeof(uint64_t);
        work->remote_offset = 0;
        work->operands =
            (struct operands){adds ? index + 1 : script->word, script->word + index + 1};
        script->originals[index] = script->word;
        script->word += index + 1;
    } else if (work->opcode == IBV_WR_RDMA_READ) {
        fill(script->peer->program->memory + work->remote_offset, work->size, index);
    } else {
        fill(script->local->program->memory + work->offset, work->size, index);
    }
    test_qp_post_send(script->local, script->peer, *work);
}

static void check_sent(const struct script *script, const struct cqe *completion)
{
    uint32_t index = script->local->polled_sends - 1;
    const struct work *work = &script->works[index];
    const uint8_t *own = script->local->program->memory + work->offset;

    assert_int_equal(completion->status, IBV_WC_SUCCESS);
    assert_int_equal(completion->wr_id, index);
    if (verb_is_atomic(work->opcode))
        assert_int_equal(*(const uint64_t *)own, script->originals[index]);
    else if (work->opcode == IBV_WR_RDMA_READ)
        expect_filled(own, work->size, index);
    else if (verb_of_start(work->opcode) == IBV_WR_RDMA_WRITE)
        expect_filled(script->peer->program->memory + work->remote_offset, work->size, index);
}

static void check_received(struct script *script, const struct cqe *completion)
{
    while (script->next_received < script->local->sends &&
           !operation_find(script->works[script->next_received].opcode)->takes_receive)
        script->next_received++;
    assert_true(script->next_received < script->local->sends);

    uint32_t index = script->next_received++;
    const struct work *work = &script->works[index];
    assert_int_equal(completion->status, IBV_WC_SUCCESS);
    assert_int_equal(completion->size, work->size);
    assert_int_equal(completion->immediate, work->opcode == IBV_WR_SEND ? 0 : index);
    if (verb_of_start(work->opcode) == IBV_WR_SEND)
        expect_filled(script->peer->program->memory + slot(AREA_RECEIVES, completion->wr_id),
                      work->size, index);
}

/*
 * Posts few receives, and late, so that RNR NAKs mix with the other events. Returns whether
 * requests remain.
 */
static bool advance_script(struct script *script)
{
    struct test_qp *local = script->local, *peer = script->peer;
    const struct cqe *completion;

    while ((completion = test_qp_poll_receive(peer)))
        check_received(script, completion);
    while ((completion = test_qp_poll_send(local)))
        check_sent(script, completion);
    while (local->sends < RANDOM_REQUESTS && test_qp_has_room(local))
        post_random(script);
    if (peer->receives - peer->polled_receives < 8 && random_below(&network.random, 4) == 0)
        test_qp_post_receive(peer, slot(AREA_RECEIVES, peer->receives), SLOT_BYTES);
    return local->polled_sends < RANDOM_REQUESTS;
}

static void run_scripts(uint64_t seed)
{
    static const uint32_t mapped_from[] = {0, MEMORY_BYTES, MEMORY_BYTES / 2 + 4 * KIB};
    static const uint32_t per_mille[] = {0, 10, 50, 200};
    static struct script scripts[2];
    struct ibv_qp_attr attributes = test_qp_default_attributes();

    attributes.path_mtu = IBV_MTU_256 + seed % 5;
    attributes.max_rd_atomic = 1 << seed / 5 % 5;
    open_pair(seed, IBV_QPT_RC, attributes, mapped_from[seed % 3]);
    network.lost_per_mille = per_mille[random_below(&network.random, 4)];
    network.repeated_per_mille = per_mille[random_below(&network.random, 4)];
    network.delayed_per_mille = per_mille[random_below(&network.random, 4)];
    for (int i = 0; i < 2; i++)
        scripts[i] = (struct script){.local = &qps[i], .peer = &qps[1 - i]};

    uint64_t start_ns = network.now_ns;
    for (bool has_more = true; has_more; tick(start_ns)) {
        has_more = advance_script(&scripts[0]);
        has_more |= advance_script(&scripts[1]);
    }
    print_message("seed %lu: %u lost, %u repeated, %u delayed in 1000: %lu ms\n", seed,
                  network.lost_per_mille, network.repeated_per_mille, network.delayed_per_mille,
                  (network.now_ns - start_ns) / MILLISECOND);
    pass_time(MILLISECOND);
    for (int i = 0; i < 2; i++) {
        advance_script(&scripts[i]);
        assert_int_equal(*(uint64_t *)programs[1 - i].memory, scripts[i].word);
        assert_int_equal(programs[i].tenant.counters.requests, RANDOM_REQUESTS);
        assert_true(!network.lost_per_mille || programs[i].tenant.counters.resent_packets);
    }
    close_pair();
}

static uint64_t first_seed = 1, seed_count = 30;

TEST(every_request_runs_once_and_in_order_whatever_the_link_does)
{
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        run_scripts(seed);
}

static struct {
    uint32_t by_role[ROLE_CONGESTION + 1];
    uint32_t reads_out, most_reads_out;
    uint32_t responses_to_lose;
} seen;

static bool count_packet(const struct host *from, const struct packet *packet)
{
    seen.by_role[packet->kind.role]++;
    seen.reads_out += packet->kind.role == ROLE_REQUEST && packet->kind.verb == IBV_WR_RDMA_READ;
    seen.reads_out -= packet->kind.role == ROLE_READ_RESPONSE && packet->kind.ends;
    seen.most_reads_out = max_u64(seen.most_reads_out, seen.reads_out);
    if (from != &network.hosts[1] || !seen.responses_to_lose)
        return false;
    seen.responses_to_lose--;
    return true;
}

static void open_counted(struct ibv_qp_attr attributes)
{
    open_pair(2, IBV_QPT_RC, attributes, 0);
    memset(&seen, 0, sizeof(seen));
    network.packet_filter = count_packet;
}

static void post(enum ibv_wr_opcode opcode, uint32_t size, uint32_t remote_offset)
{
    test_qp_post_send(&qps[0], &qps[1],
                      (struct work){opcode, 0, size, remote_offset, .operands.compare_add = 1});
}

TEST(one_ack_stands_for_many_packets)
{
    open_counted(test_qp_default_attributes());
    network.hosts[0].out.rate_bps = network.hosts[1].in.rate_bps = UINT64_C(200000000000);
    post(IBV_WR_RDMA_WRITE, MEMORY_BYTES, 0);
    assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
    assert_int_equal(seen.by_role[ROLE_REQUEST], MEMORY_BYTES / 4096);
    assert_in_range(seen.by_role[ROLE_ACKNOWLEDGE], 1, seen.by_role[ROLE_REQUEST] / 8);
    close_pair();
}

TEST(no_more_reads_are_out_than_the_qp_allows)
{
    /* Above 32, the initial congestion window is the tighter limit. */
    for (uint8_t limit = 1; limit <= 32; limit *= 2) {
        struct ibv_qp_attr attributes = test_qp_default_attributes();

        attributes.max_rd_atomic = limit;
        open_counted(attributes);
        /* Every request that may leave must leave before the first answer returns. */
        network.delay_ns = 200 * MICROSECOND;
        for (int i = 0; i < QUEUE_DEPTH; i++)
            post(IBV_WR_RDMA_READ, 100, 0);
        for (int i = 0; i < QUEUE_DEPTH; i++)
            assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
        assert_int_equal(seen.most_reads_out, limit);
        close_pair();
    }
}

TEST(responder_can_repeat_as_many_atomics_as_soft_roce_keeps_out)
{
    const uint32_t most_out = 128, count = 300;
    struct receiver receiver;
    uint64_t original;

    receiver_init(&receiver, 0);
    for (uint32_t psn = 0; psn < count; psn++)
        receiver_save_atomic(&receiver, psn, 3 * psn);
    for (uint32_t psn = count - most_out; psn < count; psn++) {
        assert_true(receiver_find_atomic(&receiver, psn, &original));
        assert_int_equal(original, 3 * psn);
    }
    assert_false(receiver_find_atomic(&receiver, count - most_out - 1, &original));
}

TEST(atomic_whose_answers_are_lost_runs_once)
{
    open_counted(test_qp_default_attributes());
    seen.responses_to_lose = 3;
    post(IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t), 0);
    assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
    assert_int_equal(seen.by_role[ROLE_REQUEST], 4);
    assert_int_equal(*(uint64_t *)programs[1].memory, 1);
    assert_int_equal(*(uint64_t *)programs[0].memory, 0);
    close_pair();
}

TEST(silence_fails_a_request_when_its_retries_are_used_up)
{
    for (uint8_t retries = 0; retries <= 7; retries++) {
        struct ibv_qp_attr attributes = test_qp_default_attributes();
        uint64_t budget_ns = (retries + 1) * (UINT64_C(4096) << attributes.timeout);

        attributes.retry_cnt = retries;
        open_counted(attributes);
        network.hosts[1].is_unplugged = true;
        post(IBV_WR_RDMA_WRITE, MIB, 0);
        post(IBV_WR_RDMA_WRITE, 1, 0);

        uint64_t start_ns = network.now_ns;
        assert_int_equal(await_send(&qps[0]), IBV_WC_RETRY_EXC_ERR);
        assert_in_range(network.now_ns - start_ns, budget_ns, budget_ns + 2 * MILLISECOND);
        assert_int_equal(await_send(&qps[0]), IBV_WC_WR_FLUSH_ERR);
        /* A first window, and then single probes. */
        assert_in_range(seen.by_role[ROLE_REQUEST], retries + 1, 40);
        close_pair();
    }
}

TEST(missing_receive_is_waited_for_as_long_and_as_often_as_the_qps_say)
{
    struct ibv_qp_attr attributes = test_qp_default_attributes();

    attributes.min_rnr_timer = 18; /* 5.12 ms */
    attributes.rnr_retry = 3;
    open_counted(attributes);
    post(IBV_WR_SEND, 100, 0);

    uint64_t start_ns = network.now_ns;
    assert_int_equal(await_send(&qps[0]), IBV_WC_RNR_RETRY_EXC_ERR);
    assert_in_range(network.now_ns - start_ns, 3 * 5120 * MICROSECOND, 17 * MILLISECOND);
    assert_int_equal(seen.by_role[ROLE_REQUEST], 4);
    close_pair();
}

TEST(lost_refusal_is_repeated_for_a_qp_that_has_failed)
{
    open_counted(test_qp_default_attributes());
    seen.responses_to_lose = 2;
    post(IBV_WR_RDMA_WRITE, 100, 0);
    post(IBV_WR_RDMA_WRITE, 100, MEMORY_BYTES);
    assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
    assert_int_equal(await_send(&qps[0]), IBV_WC_REM_ACCESS_ERR);
    close_pair();
}

TEST(lost_ack_is_repeated_for_a_qp_that_is_gone)
{
    open_counted(test_qp_default_attributes());
    seen.responses_to_lose = 2;
    test_qp_post_receive(&qps[1], 0, 100);
    post(IBV_WR_SEND, 100, 0);
    for (uint64_t start_ns = network.now_ns; !test_qp_poll_receive(&qps[1]);)
        tick(start_ns);
    test_qp_destroy(&qps[1]);
    assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
    post(IBV_WR_SEND, 100, 0);
    assert_int_equal(await_send(&qps[0]), IBV_WC_RETRY_EXC_ERR);
    close_pair();
}

static void send_unreliably(enum ibv_qp_type type, uint32_t size, uint32_t header_size)
{
    const uint32_t count = 500;
    const struct cqe *completion;

    open_pair(3, type, test_qp_default_attributes(), 0);
    network.lost_per_mille = network.delayed_per_mille = 50;
    for (uint32_t index = 0; index < count; index++) {
        while (qps[1].receives - qps[1].polled_receives < QUEUE_DEPTH)
            test_qp_post_receive(&qps[1], slot(AREA_RECEIVES, qps[1].receives), SLOT_BYTES);
        fill(programs[0].memory, size, index);
        test_qp_post_send(&qps[0], &qps[1],
                          (struct work){IBV_WR_SEND_WITH_IMM, 0, size, .immediate = index});
        assert_int_equal(await_send(&qps[0]), IBV_WC_SUCCESS);
        while ((completion = test_qp_poll_receive(&qps[1]))) {
            assert_int_equal(completion->status, IBV_WC_SUCCESS);
            assert_int_equal(completion->size, header_size + size);
            expect_filled(programs[1].memory + slot(AREA_RECEIVES, completion->wr_id) + header_size,
                          size, completion->immediate);
        }
    }
    assert_in_range(qps[1].polled_receives, count / 3, count - 1);
    assert_int_equal(programs[0].tenant.counters.resent_packets, 0);
    close_pair();
}

TEST(uc_delivers_a_message_whole_or_not_at_all)
{
    send_unreliably(IBV_QPT_UC, 3 * 4096 + 5, 0);
}

TEST(ud_delivers_what_is_not_lost)
{
    send_unreliably(IBV_QPT_UD, 4093, GRH_BYTES);
}

/* transport_test [FIRST_SEED COUNT] */
int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_runs_once_and_in_order_whatever_the_link_does),
        cmocka_unit_test(one_ack_stands_for_many_packets),
        cmocka_unit_test(no_more_reads_are_out_than_the_qp_allows),
        cmocka_unit_test(responder_can_repeat_as_many_atomics_as_soft_roce_keeps_out),
        cmocka_unit_test(atomic_whose_answers_are_lost_runs_once),
        cmocka_unit_test(silence_fails_a_request_when_its_retries_are_used_up),
        cmocka_unit_test(missing_receive_is_waited_for_as_long_and_as_often_as_the_qps_say),
        cmocka_unit_test(lost_refusal_is_repeated_for_a_qp_that_has_failed),
        cmocka_unit_test(lost_ack_is_repeated_for_a_qp_that_is_gone),
        cmocka_unit_test(uc_delivers_a_message_whole_or_not_at_all),
        cmocka_unit_test(ud_delivers_what_is_not_lost),
    };

    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
