/* UC: messages arrive whole or not at all, and the sender never learns of a loss. */
#include <errno.h>
#include <sys/mman.h>

#include "fixture/traffic.h"

#define LARGE_SIZE (300 * KIB + 5)

static struct pair unreliable_pair(void)
{
    struct options options = default_options();

    options.transport = IBV_QPT_UC;
    options.buffer_size = LARGE_SIZE;
    options.qp_access = IBV_ACCESS_REMOTE_WRITE;
    return pair_open(options);
}

static void sends_and_writes_are_delivered(void)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM,
                                                 IBV_WR_RDMA_WRITE_WITH_IMM};
    struct pair pair = unreliable_pair();

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        expect_delivery(&pair, opcodes[i], span_of(pair.a.buffer, 1, 9),
                        span_of(pair.b.buffer, 3, 9));
        expect_delivery(&pair, opcodes[i], span_all(pair.a.buffer), span_all(pair.b.buffer));
    }
    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer));
    expect_success(&pair.a, 1);
    transfer(&pair, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_span(span_all(pair.b.buffer), 1);
}

static void refused_messages_are_lost_and_the_next_arrives(void)
{
    struct pair pair = unreliable_pair();
    struct span locked = span_all(pair.b.buffer);

    locked.rkey++;
    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_SEND, span_all(pair.a.buffer), NO_SPAN);
    post(&pair.a, 2, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), locked);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    drain_wire();
    expect_no_completion(pair.b.cq);
    expect_untouched(pair.b.buffer);
    expect_delivery(&pair, IBV_WR_SEND, span_all(pair.a.buffer), span_all(pair.b.buffer));
}

/* This test also passes on a wire that loses packets. */
static void messages_arrive_whole_and_in_order_or_not_at_all(void)
{
    struct pair pair = unreliable_pair();
    struct span source = span_of(pair.a.buffer, 0, 13 * KIB);
    struct span room = span_of(pair.b.buffer, 0, 13 * KIB);
    uint32_t sent = 0, last_received = 0;

    for (uint64_t id = 0; id < 100; id++) {
        uint64_t start_ns = clock_now_ns();
        struct ibv_wc completion;

        post_receive(&pair.b, id, room);
        while (ibv_poll_cq(pair.b.cq, 1, &completion) == 0) {
            struct ibv_send_wr request = work_request(id, IBV_WR_SEND_WITH_IMM, &source, NO_SPAN);

            request.imm_data = ++sent;
            span_fill(source, sent);
            post_list(&pair.a, &request);
            expect_success(&pair.a, id);
            keep_waiting(start_ns, "a message to arrive");
        }
        expect_status(completion, IBV_WC_SUCCESS);
        assert_int_equal(completion.byte_len, room.sge.length);
        assert_in_range(completion.imm_data, last_received + 1, sent);
        last_received = completion.imm_data;
        expect_span(room, last_received);
    }
}

static void sender_outlives_its_peer(void)
{
    struct pair pair = unreliable_pair();

    release(pair.b.qp);
    post(&pair.a, 1, IBV_WR_SEND, span_all(pair.a.buffer), NO_SPAN);
    expect_success(&pair.a, 1);
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_RTS);
}

static void sender_outlives_its_peers_memory(void)
{
    struct pair pair = unreliable_pair();
    uint8_t *bytes = memory_map(LARGE_SIZE, MAP_SHARED | MAP_ANONYMOUS, -1);
    struct region region = region_register(pair.b.pd, bytes, LARGE_SIZE, FULL_ACCESS);

    assert_int_equal(mprotect(bytes, LARGE_SIZE, PROT_NONE), 0);
    for (uint64_t id = 0; id < 4; id++)
        post(&pair.a, id, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(region));
    for (uint64_t id = 0; id < 4; id++)
        expect_success(&pair.a, id);
}

static void short_receive_fails_only_the_receiver(void)
{
    struct pair pair = unreliable_pair();

    post_receive(&pair.b, 1, span_of(pair.b.buffer, 0, 8));
    post(&pair.a, 2, IBV_WR_SEND, span_of(pair.a.buffer, 0, 9), NO_SPAN);
    expect_completion(&pair.b, 1, IBV_WC_LOC_LEN_ERR);
    expect_success(&pair.a, 2);
}

static void reads_and_atomics_are_refused(void)
{
    struct pair pair = unreliable_pair();
    struct span word = span_of(pair.a.buffer, 0, sizeof(uint64_t));

    expect_post_refused(&pair.a, work_request(1, IBV_WR_RDMA_READ, &word, span_all(pair.b.buffer)),
                        EINVAL);
    expect_post_refused(&pair.a, work_request(2, IBV_WR_ATOMIC_FETCH_AND_ADD, &word, NO_SPAN),
                        EINVAL);
}

/* Gives pair->a a short queue that supports the ibv_wr_*() calls, and connects the pair. */
static struct ibv_qp_ex *connect_for_batches(struct pair *pair, uint32_t depth)
{
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = pair->a.cq,
        .recv_cq = pair->a.cq,
        .cap.max_send_wr = depth,
        .qp_type = IBV_QPT_UC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pair->a.pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ,
    };

    assert_null(ibv_create_qp_ex(pair->a.context, &attributes));
    attributes.send_ops_flags = IBV_QP_EX_WITH_SEND;
    pair->a.qp = own(ibv_create_qp_ex(pair->a.context, &attributes), destroy_qp);
    pair->b = endpoint_sibling(&pair->b);
    pair_connect(pair);
    return ibv_qp_to_qp_ex(pair->a.qp);
}

static void start_with_sends(struct ibv_qp_ex *qp, uint64_t id, int count)
{
    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (int i = 0; i < count; i++)
        ibv_wr_send(qp);
}

static void batch_that_fails_at_its_end_sends_nothing(void)
{
    struct pair pair = unreliable_pair();
    struct ibv_qp_ex *qp = connect_for_batches(&pair, 4);

    start_with_sends(qp, 1, 1);
    assert_int_equal(ibv_wr_complete(qp), 0);
    start_with_sends(qp, 2, 4);
    assert_int_equal(ibv_wr_complete(qp), ENOMEM);
    start_with_sends(qp, 3, 2);
    ibv_wr_rdma_read(qp, 0, 0);
    assert_int_equal(ibv_wr_complete(qp), EINVAL);
    start_with_sends(qp, 4, 1);
    assert_int_equal(ibv_wr_complete(qp), 0);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 4);
    expect_no_completion(pair.a.cq);
}

static void reliable_qp_does_not_hear_an_unreliable_one(void)
{
    struct options options = default_options();
    struct endpoint reliable = endpoint_open_at(SIDE_FAR, options);

    options.transport = IBV_QPT_UC;

    struct pair pair = {endpoint_open(options), reliable};
    pair_connect(&pair);
    post_receive(&pair.b, 1, NO_SPAN);
    post(&pair.a, 2, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_success(&pair.a, 2);
    expect_no_completion(pair.b.cq);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(sender_outlives_its_peer),
        TEST(sender_outlives_its_peers_memory),
        TEST(short_receive_fails_only_the_receiver),
        TEST(reads_and_atomics_are_refused),
        TEST(batch_that_fails_at_its_end_sends_nothing),
        TEST(reliable_qp_does_not_hear_an_unreliable_one),
    };
    const struct test over_memory[] = {
        TEST(sends_and_writes_are_delivered),
        TEST(refused_messages_are_lost_and_the_next_arrives),
        TEST(messages_arrive_whole_and_in_order_or_not_at_all),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
