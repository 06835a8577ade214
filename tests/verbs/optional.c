/*
 * Verbs that a device need not have, each used behind a large WRITE, which a gate would hold. A
 * test is skipped on a device that lacks its verb.
 */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "fixture/traffic.h"

#define LARGE_SIZE (MIB + 8)
#define SMALL_SIZE 32
#define IMMEDIATE 0x12345678

static struct pair pair_open_large_unconnected(void)
{
    struct options options = default_options();

    options.buffer_size = LARGE_SIZE + 4 * KIB;
    options.queue_depth = 15;
    options.with_channel = true;
    options.qp_access |= IBV_ACCESS_REMOTE_ATOMIC;
    return pair_open_unconnected(options);
}

static struct span large(const struct endpoint *endpoint)
{
    return span_of(endpoint->buffer, 0, LARGE_SIZE);
}

static struct span small(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, LARGE_SIZE + index * SMALL_SIZE, SMALL_SIZE);
}

static void post_large_write(const struct pair *pair, uint64_t id)
{
    span_fill(large(&pair->a), id);
    post(&pair->a, id, IBV_WR_RDMA_WRITE, large(&pair->a), large(&pair->b));
}

/* Gives pair->a a QP that supports the ibv_wr_*() calls, and connects the pair. */
static struct ibv_qp_ex *connect_for_batches(struct pair *pair)
{
    struct ibv_qp_init_attr plain = qp_init_attributes(&pair->a);
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = plain.send_cq,
        .recv_cq = plain.recv_cq,
        .cap = plain.cap,
        .qp_type = plain.qp_type,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pair->a.pd,
        .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                          IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ,
    };

    pair->a.qp = own_if_supported(ibv_create_qp_ex(pair->a.context, &attributes), destroy_qp);
    pair_connect(pair);
    return ibv_qp_to_qp_ex(pair->a.qp);
}

static void set_id_and_flags(struct ibv_qp_ex *qp, uint64_t id, unsigned flags)
{
    qp->wr_id = id;
    qp->wr_flags = flags;
}

static void add_write(struct ibv_qp_ex *qp, uint64_t id, struct span local, struct span remote)
{
    set_id_and_flags(qp, id, IBV_SEND_SIGNALED);
    ibv_wr_rdma_write(qp, remote.rkey, remote.sge.addr);
    ibv_wr_set_sge(qp, local.sge.lkey, local.sge.addr, local.sge.length);
}

static void batch_of_mixed_requests_runs_in_order(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_qp_ex *qp = connect_for_batches(&pair);
    struct span echo = small(&pair.a, 0);
    /*
     * The two SGEs are equally long, because Soft-RoCE's provider uses the first SGE's length for
     * every SGE of a batch.
     */
    struct ibv_sge halves[] = {span_of(pair.a.buffer, 0, SMALL_SIZE / 2).sge,
                               span_of(pair.a.buffer, SMALL_SIZE / 2, SMALL_SIZE / 2).sge};
    uint8_t bytes[SMALL_SIZE];

    span_fill(large(&pair.a), 1);
    pattern_fill(bytes, sizeof(bytes), 4);
    post_receive(&pair.b, 3, NO_SPAN);
    post_receive(&pair.b, 4, small(&pair.b, 1));
    ibv_wr_start(qp);
    add_write(qp, 1, large(&pair.a), large(&pair.b));
    set_id_and_flags(qp, 2, 0);
    ibv_wr_rdma_read(qp, pair.b.buffer.rkey, pair.b.buffer.iova);
    ibv_wr_set_sge(qp, echo.sge.lkey, echo.sge.addr, echo.sge.length);
    set_id_and_flags(qp, 3, IBV_SEND_SIGNALED);
    ibv_wr_rdma_write_imm(qp, pair.b.buffer.rkey, small(&pair.b, 0).sge.addr, htobe32(IMMEDIATE));
    ibv_wr_set_sge_list(qp, ARRAY_SIZE(halves), halves);
    memset(halves, 0, sizeof(halves));
    set_id_and_flags(qp, 4, IBV_SEND_SIGNALED | IBV_SEND_INLINE);
    ibv_wr_send(qp);
    ibv_wr_set_inline_data(qp, bytes, sizeof(bytes));
    memset(bytes, 0, sizeof(bytes));
    assert_int_equal(ibv_wr_complete(qp), 0);

    expect_sent(&pair.a, 1, IBV_WR_RDMA_WRITE, LARGE_SIZE);
    expect_sent(&pair.a, 3, IBV_WR_RDMA_WRITE_WITH_IMM, SMALL_SIZE);
    expect_sent(&pair.a, 4, IBV_WR_SEND, SMALL_SIZE);
    assert_int_equal(be32toh(expect_completion(&pair.b, 3, IBV_WC_SUCCESS).imm_data), IMMEDIATE);
    expect_received(&pair.b, 4, IBV_WR_SEND, SMALL_SIZE);
    expect_span(large(&pair.b), 1);
    expect_span(echo, 1);
    expect_span(small(&pair.b, 0), 1);
    expect_span(small(&pair.b, 1), 4);
}

static void write_in_a_batch(const struct pair *pair, struct ibv_qp_ex *qp, uint64_t id)
{
    span_fill(small(&pair->a, 0), id);
    ibv_wr_start(qp);
    add_write(qp, id, small(&pair->a, 0), span_of(pair->b.buffer, 0, SMALL_SIZE));
    assert_int_equal(ibv_wr_complete(qp), 0);
}

static void aborted_batch_leaves_no_trace(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_qp_ex *qp = connect_for_batches(&pair);

    post_large_write(&pair, 1);
    ibv_wr_start(qp);
    add_write(qp, 2, span_of(pair.a.buffer, 0, SMALL_SIZE), small(&pair.b, 0));
    ibv_wr_abort(qp);
    write_in_a_batch(&pair, qp, 3);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 3);
    expect_no_completion(pair.a.cq);
    expect_pattern(pair.b.buffer.bytes, SMALL_SIZE, 3);
    expect_untouched_around(pair.b.buffer, large(&pair.b));
}

static void batch_that_overfills_the_queue_is_refused_whole(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_qp_ex *qp = connect_for_batches(&pair);

    span_fill(large(&pair.a), 1);
    ibv_wr_start(qp);
    for (uint32_t i = 0; i < 8 * pair.a.options.queue_depth; i++)
        add_write(qp, 1, large(&pair.a), large(&pair.b));
    assert_int_not_equal(ibv_wr_complete(qp), 0);
    expect_no_completion(pair.a.cq);
    expect_untouched(pair.b.buffer);
}

static void batches_keep_their_place_after_a_reset(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_qp_ex *qp = connect_for_batches(&pair);

    qp_force(pair.a.qp, IBV_QPS_RESET);
    qp_force(pair.b.qp, IBV_QPS_RESET);
    pair_connect(&pair);
    post_large_write(&pair, 1);
    write_in_a_batch(&pair, qp, 2);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    expect_pattern(pair.b.buffer.bytes, SMALL_SIZE, 2);
}

/* Gives pair->a a QP on an extended CQ, and connects the pair. */
static struct ibv_cq_ex *connect_with_extended_cq(struct pair *pair)
{
    struct ibv_cq_init_attr_ex attributes = {
        .cqe = pair->a.options.cq_depth,
        .channel = pair->a.channel,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM,
    };
    struct ibv_cq_ex *cq =
        own_if_supported(ibv_create_cq_ex(pair->a.context, &attributes), destroy_cq);

    pair->a.cq = ibv_cq_ex_to_cq(cq);
    endpoint_create_qp(&pair->a, qp_init_attributes(&pair->a));
    pair_connect(pair);
    return cq;
}

/*
 * Takes at most `room` completions in one polling pass. Ask for several only if the CQ has that
 * many: ibv_end_poll() after a failed ibv_next_poll() corrupts the CQ in Soft-RoCE's provider,
 * although the manual requires that call.
 */
static size_t poll_extended(struct ibv_cq_ex *cq, struct ibv_wc *completions, size_t room)
{
    int error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
    size_t count = 0;

    if (error == ENOENT)
        return 0;
    while (!error) {
        completions[count++] = (struct ibv_wc){
            .wr_id = cq->wr_id,
            .status = cq->status,
            .opcode = ibv_wc_read_opcode(cq),
            .byte_len = ibv_wc_read_byte_len(cq),
            .qp_num = ibv_wc_read_qp_num(cq),
        };
        error = count < room ? ibv_next_poll(cq) : ENOENT;
    }
    assert_int_equal(error, ENOENT);
    ibv_end_poll(cq);
    return count;
}

static void expect_extended(const struct pair *pair, struct ibv_wc completion, uint64_t id,
                            enum ibv_wc_opcode opcode)
{
    expect_status(completion, IBV_WC_SUCCESS);
    assert_int_equal(completion.wr_id, id);
    assert_int_equal(completion.opcode, opcode);
    assert_int_equal(completion.qp_num, pair->a.qp->qp_num);
}

static void extended_cq_gives_whole_sends_and_receives(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_cq_ex *cq = connect_with_extended_cq(&pair);
    struct ibv_wc completions[2] = {0};
    uint64_t start_ns = clock_now_ns();

    for (uint64_t id = 0; id < 2; id++) {
        post_receive(&pair.a, id, small(&pair.a, id));
        post(&pair.b, id, IBV_WR_SEND, small(&pair.b, 0), NO_SPAN);
        expect_success(&pair.b, id);
    }
    assert_int_equal(poll_extended(cq, completions, 2), 2);
    for (uint64_t id = 0; id < 2; id++) {
        expect_extended(&pair, completions[id], id, IBV_WC_RECV);
        assert_int_equal(completions[id].byte_len, SMALL_SIZE);
    }
    post_large_write(&pair, 2);
    post(&pair.a, 3, IBV_WR_RDMA_READ, large(&pair.a), large(&pair.b));
    for (size_t count = 0; count < 2; keep_waiting(start_ns, "completions"))
        count += poll_extended(cq, &completions[count], 1);
    expect_extended(&pair, completions[0], 2, IBV_WC_RDMA_WRITE);
    expect_extended(&pair, completions[1], 3, IBV_WC_RDMA_READ);
    assert_int_equal(completions[1].byte_len, LARGE_SIZE);
    assert_int_equal(poll_extended(cq, completions, 1), 0);
}

static void extended_cq_raises_an_event_when_its_completion_is_there(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_cq_ex *cq = connect_with_extended_cq(&pair);
    struct ibv_wc completion = {0};

    for (uint64_t id = 1; id <= 3; id++) {
        assert_int_equal(ibv_req_notify_cq(pair.a.cq, 0), 0);
        post_large_write(&pair, id);
        await_event(&pair.a);
        assert_int_equal(poll_extended(cq, &completion, 1), 1);
        expect_extended(&pair, completion, id, IBV_WC_RDMA_WRITE);
        expect_span(large(&pair.b), id);
    }
}

static void resized_cq_keeps_its_completions_and_takes_more(void)
{
    struct pair pair = pair_open_large_unconnected();

    pair.a.options.cq_depth = 2;
    pair.a.cq = cq_new(&pair.a, NULL);
    endpoint_create_qp(&pair.a, qp_init_attributes(&pair.a));
    pair_connect(&pair);
    post_receive(&pair.b, 1, NO_SPAN);
    post_large_write(&pair, 0);
    post(&pair.a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_success(&pair.b, 1);
    clock_sleep(QUIET_NS);

    int error = ibv_resize_cq(pair.a.cq, 64);

    skip_if_unsupported(error);
    assert_int_equal(error, 0);
    assert_true(pair.a.cq->cqe >= 64);
    for (uint64_t id = 2; id < 12; id++)
        post(&pair.a, id, IBV_WR_RDMA_WRITE, small(&pair.a, 0), small(&pair.b, 0));
    clock_sleep(QUIET_NS);
    for (uint64_t id = 0; id < 12; id++)
        expect_success(&pair.a, id);
}

static void atomics_see_the_end_of_the_write_before_them(void)
{
    struct pair pair = pair_open_large_unconnected();
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(pair.a.context, &device), 0);
    skip_if_unsupported(device.atomic_cap == IBV_ATOMIC_NONE ? EOPNOTSUPP : 0);
    pair_connect(&pair);

    struct span word = span_all(region_register(pair.b.pd, pair.b.buffer.bytes + LARGE_SIZE - 8, 8,
                                                FULL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC));
    const uint64_t *values = (const uint64_t *)(pair.a.buffer.bytes + LARGE_SIZE - 8);

    post_large_write(&pair, 1);
    post_atomic(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, span_of(pair.a.buffer, LARGE_SIZE, 8), word,
                5, 0);
    post_atomic(&pair.a, IBV_WR_ATOMIC_CMP_AND_SWP, span_of(pair.a.buffer, LARGE_SIZE + 8, 8), word,
                values[0] + 5, 42);
    expect_success(&pair.a, 1);
    assert_int_equal(expect_completion(&pair.a, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_SUCCESS).opcode,
                     IBV_WC_FETCH_ADD);
    assert_int_equal(expect_completion(&pair.a, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_SUCCESS).opcode,
                     IBV_WC_COMP_SWAP);
    assert_int_equal(values[1], values[0]);
    assert_int_equal(values[2], values[0] + 5);
    assert_int_equal(*(const uint64_t *)word.bytes, 42);
}

static void bind_behind_a_write(enum ibv_mw_type type)
{
    struct pair pair = pair_open_large_unconnected();
    struct pair reversed = pair_reversed(&pair);
    struct ibv_mw *window = own_if_supported(ibv_alloc_mw(pair.a.pd, type), destroy_window);
    struct region region = region_register(pair.a.pd, pair.a.buffer.bytes, LARGE_SIZE,
                                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    struct ibv_mw_bind_info range = {region.mr, region.iova, region.size, IBV_ACCESS_REMOTE_WRITE};

    pair_connect(&pair);
    post_large_write(&pair, 1);
    region.rkey = bind_window(&pair.a, window, 2, range);
    expect_success(&pair.a, 1);
    assert_int_equal(expect_completion(&pair.a, 2, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
    expect_delivery(&reversed, IBV_WR_RDMA_WRITE, large(&pair.b), span_all(region));
    release(window);
}

static void window_of_type_1_is_bound_in_its_turn(void)
{
    bind_behind_a_write(IBV_MW_TYPE_1);
}

static void window_of_type_2_is_bound_in_its_turn(void)
{
    bind_behind_a_write(IBV_MW_TYPE_2);
}

static struct endpoint datagram_sibling(const struct endpoint *endpoint)
{
    struct endpoint sibling = *endpoint;

    sibling.options.transport = IBV_QPT_UD;
    sibling.cq = cq_new(endpoint, NULL);

    struct ibv_qp_init_attr attributes = qp_init_attributes(&sibling);

    sibling.qp = own_if_supported(ibv_create_qp(sibling.pd, &attributes), destroy_qp);
    endpoint_advance(&sibling, (struct address){0}, IBV_QPS_RTS);
    return sibling;
}

static void datagrams_beside_a_large_write_arrive_in_order(void)
{
    skip_if(is_lossy(), "a datagram that is lost stays lost");

    struct pair pair = pair_open_large_unconnected();
    struct endpoint sender = datagram_sibling(&pair.a);
    struct endpoint receiver = datagram_sibling(&pair.b);
    struct ibv_ah_attr path = connection_attributes(&sender, endpoint_address(&receiver)).ah_attr;
    struct ibv_ah *handle = own(ibv_create_ah(sender.pd, &path), destroy_address_handle);
    const size_t count = 8;
    const size_t stride = GRH_SIZE + SMALL_SIZE;

    pair_connect(&pair);
    post_large_write(&pair, 1);
    for (size_t i = 0; i < count; i++) {
        struct span source = small(&sender, i);
        struct ibv_send_wr request = work_request(i, IBV_WR_SEND, &source, NO_SPAN);

        request.wr.ud.ah = handle;
        request.wr.ud.remote_qpn = receiver.qp->qp_num;
        request.wr.ud.remote_qkey = QUEUE_KEY;
        span_fill(source, i);
        post_receive(&receiver, i, span_of(receiver.buffer, LARGE_SIZE + i * stride, stride));
        post_list(&sender, &request);
    }
    for (size_t i = 0; i < count; i++) {
        expect_sent(&sender, i, IBV_WR_SEND, SMALL_SIZE);
        expect_received(&receiver, i, IBV_WR_SEND, stride);
        expect_pattern(receiver.buffer.bytes + LARGE_SIZE + i * stride + GRH_SIZE, SMALL_SIZE, i);
    }
    expect_success(&pair.a, 1);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(batch_of_mixed_requests_runs_in_order),
        TEST(aborted_batch_leaves_no_trace),
        TEST(batch_that_overfills_the_queue_is_refused_whole),
        TEST(batches_keep_their_place_after_a_reset),
        TEST(extended_cq_gives_whole_sends_and_receives),
        TEST(extended_cq_raises_an_event_when_its_completion_is_there),
        TEST(resized_cq_keeps_its_completions_and_takes_more),
        TEST(atomics_see_the_end_of_the_write_before_them),
        TEST(window_of_type_1_is_bound_in_its_turn),
        TEST(window_of_type_2_is_bound_in_its_turn),
        TEST(datagrams_beside_a_large_write_arrive_in_order),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
