/* What programs do that matters to the gate on a real provider. rig.sh runs each test by its name.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>

#include "verbs/fixture/datagram.h"

#define LARGE_BYTES MIB
#define HELD_REQUESTS 16

static struct options large_options(void)
{
    struct options options = default_options();

    options.buffer_size = options.buffer_size > LARGE_BYTES ? options.buffer_size : LARGE_BYTES;
    options.with_channel = true;
    return options;
}

static struct span large_span(const struct endpoint *endpoint)
{
    return span_of(endpoint->buffer, 0, LARGE_BYTES);
}

static void write_large(const struct pair *pair)
{
    expect_delivery(pair, IBV_WR_RDMA_WRITE, large_span(&pair->a), large_span(&pair->b));
}

/* The usual loop of a program that sleeps, which allows for an event with no completion. */
static struct ibv_wc sleep_for_completion(const struct endpoint *endpoint)
{
    struct pollfd channel = {.fd = endpoint->channel->fd, .events = POLLIN};
    struct ibv_wc completion;

    for (;;) {
        assert_int_equal(ibv_req_notify_cq(endpoint->cq, 0), 0);
        if (ibv_poll_cq(endpoint->cq, 1, &completion) == 1)
            return completion;
        assert_int_equal(poll(&channel, 1, PATIENCE_NS / MILLISECOND), 1);
        await_event(endpoint);
    }
}

static void sender_sleeps_on_events(void)
{
    struct pair pair = pair_open(large_options());

    for (uint64_t id = 0; id < 4; id++) {
        assert_int_equal(ibv_req_notify_cq(pair.a.cq, 0), 0);
        post(&pair.a, id, IBV_WR_RDMA_WRITE, large_span(&pair.a), large_span(&pair.b));
        await_event(&pair.a);
        assert_int_equal(sleep_for_completion(&pair.a).wr_id, id);
    }
}

static void datagram_sender_sleeps_on_events(void)
{
    struct options options = datagram_options();

    options.with_channel = true;

    struct pair pair = pair_open(options);
    struct span payload = span_of(pair.a.buffer, 0, DATAGRAM_SIZE);
    struct ibv_send_wr request =
        datagram(7, IBV_WR_SEND, &payload, destination_of(&pair.a, &pair.b));
    assert_int_equal(ibv_req_notify_cq(pair.a.cq, 0), 0);
    post_list(&pair.a, &request);
    await_event(&pair.a);
    expect_success(&pair.a, 7);
}

/* The list is posted before the QP fails, so the program is owed a completion for every request. */
static void requests_behind_a_failure_are_flushed_in_order(void)
{
    struct pair pair = pair_open(large_options());
    struct span source = large_span(&pair.a);
    struct ibv_send_wr requests[HELD_REQUESTS];

    for (uint64_t id = 0; id < HELD_REQUESTS; id++)
        requests[id] = work_request(id, IBV_WR_RDMA_WRITE, &source, large_span(&pair.b));
    requests[1].wr.rdma.rkey++;
    link_requests(requests, HELD_REQUESTS);
    post_list(&pair.a, requests);
    for (uint64_t id = 0; id < HELD_REQUESTS; id++)
        expect_completion(&pair.a, id,
                          id == 0   ? IBV_WC_SUCCESS
                          : id == 1 ? IBV_WC_REM_ACCESS_ERR
                                    : IBV_WC_WR_FLUSH_ERR);
    expect_no_completion(pair.a.cq);
}

static void cq_is_reached_through_its_qp(void)
{
    struct pair pair = pair_open_unconnected(large_options());

    pair.a.cq = cq_new(&pair.a, &pair);
    endpoint_create_qp(&pair.a, qp_init_attributes(&pair.a));
    pair_connect(&pair);

    struct ibv_cq *cq = pair.a.qp->send_cq, *notified;
    void *cq_context;
    assert_ptr_equal(cq->cq_context, &pair);
    assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
    post(&pair.a, 5, IBV_WR_RDMA_WRITE, large_span(&pair.a), large_span(&pair.b));
    assert_int_equal(ibv_get_cq_event(cq->channel, &notified, &cq_context), 0);
    assert_ptr_equal(cq_context, &pair);
    ibv_ack_cq_events(cq, 1);
    assert_int_equal(next_completion(cq).wr_id, 5);
}

static void qp_is_never_moved_to_rts(void)
{
    struct pair pair = pair_open_unconnected(large_options());

    endpoint_advance(&pair.a, endpoint_address(&pair.b), IBV_QPS_RTR);
    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_RTR);
    write_large(&pair);
}

/* Prints how long the sends took. A cap must slow them, though each has an address handle of its
 * own. */
static void each_datagram_has_its_own_address_handle(void)
{
    struct pair pair = pair_open(datagram_options());
    struct span payload = span_of(pair.a.buffer, 0, 1000);
    uint64_t start_ns = clock_now_ns();

    for (uint64_t id = 0; id < HELD_REQUESTS; id++) {
        struct destination to = destination_of(&pair.a, &pair.b);
        struct ibv_send_wr request = datagram(id, IBV_WR_SEND, &payload, to);

        post_receive(&pair.b, id, span_of(pair.b.buffer, 0, GRH_SIZE + 1000));
        post_list(&pair.a, &request);
        release(to.handle);
    }
    for (uint64_t id = 0; id < HELD_REQUESTS; id++) {
        expect_success(&pair.a, id);
        expect_success(&pair.b, id);
    }
    print_message("took %lu ms\n", (clock_now_ns() - start_ns) / MILLISECOND);
}

/* Destroying a QP posts its backlog. Under a low cap, the next QP must not wait for the whole debt.
 */
static void qp_follows_one_that_was_destroyed_with_a_backlog(void)
{
    struct pair pair = pair_open(large_options()), next = pair_sibling(&pair);

    for (uint64_t id = 0; id < HELD_REQUESTS; id++)
        post_with_flags(&pair.a, id, IBV_WR_RDMA_WRITE, large_span(&pair.a), large_span(&pair.b),
                        0);
    release(pair.a.qp);
    transfer(&next, IBV_WR_RDMA_WRITE, span_of(next.a.buffer, 0, 8), span_of(next.b.buffer, 0, 8));
}

static void vendor_qp_is_posted_through_ibv_wr(void)
{
    struct pair pair = pair_open_unconnected(large_options());
    struct ibv_qp_init_attr_ex init = {.send_cq = pair.a.cq,
                                       .recv_cq = pair.a.cq,
                                       .cap = pair.a.capacity,
                                       .qp_type = IBV_QPT_RC,
                                       .comp_mask =
                                           IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                       .pd = pair.a.pd,
                                       .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
    struct mlx5dv_qp_init_attr vendor = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
                                         .create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE};
    struct span source = large_span(&pair.a), target = large_span(&pair.b);
    struct ibv_send_wr request = work_request(3, IBV_WR_RDMA_WRITE, &source, target);

    pair.a.qp = own(mlx5dv_create_qp(pair.a.context, &init, &vendor), destroy_qp);
    pair_connect(&pair);

    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(pair.a.qp);
    ibv_wr_start(qp);
    qp->wr_id = request.wr_id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, request.wr.rdma.rkey, request.wr.rdma.remote_addr);
    ibv_wr_set_sge_list(qp, 1, request.sg_list);
    assert_int_equal(ibv_wr_complete(qp), 0);
    expect_success(&pair.a, request.wr_id);
}

/* The gate cannot foresee a call that the program is not linked with. */
static void cq_is_exposed_by_a_late_lookup(void)
{
    typeof(&mlx5dv_init_obj) init = dlsym(RTLD_DEFAULT, "mlx5dv_init_obj");
    struct pair pair = pair_open(large_options());
    struct mlx5dv_cq exposed = {0};

    assert_int_equal(init(&(struct mlx5dv_obj){.cq = {pair.a.cq, &exposed}}, MLX5DV_OBJ_CQ), EBUSY);
    write_large(&pair);

    pair.a.cq = cq_new(&pair.a, NULL);
    assert_int_equal(init(&(struct mlx5dv_obj){.cq = {pair.a.cq, &exposed}}, MLX5DV_OBJ_CQ), 0);
    pair = pair_sibling(&pair);
    post(&pair.a, 0, IBV_WR_RDMA_WRITE, large_span(&pair.a), large_span(&pair.b));

    const volatile struct mlx5_cqe64 *cqe = exposed.buf;
    for (uint64_t start_ns = clock_now_ns(); cqe->op_own >> 4 != MLX5_CQE_REQ;)
        keep_waiting(start_ns, "the CQE");
    assert_int_equal(be32toh(cqe->byte_cnt), LARGE_BYTES);
}

static void program_only_polls(void)
{
    struct options options = large_options();

    options.with_channel = false;

    struct pair pair = pair_open(options);
    write_large(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(sender_sleeps_on_events),
        TEST(datagram_sender_sleeps_on_events),
        TEST(requests_behind_a_failure_are_flushed_in_order),
        TEST(cq_is_reached_through_its_qp),
        TEST(qp_is_never_moved_to_rts),
        TEST(each_datagram_has_its_own_address_handle),
        TEST(qp_follows_one_that_was_destroyed_with_a_backlog),
        TEST(vendor_qp_is_posted_through_ibv_wr),
        TEST(cq_is_exposed_by_a_late_lookup),
        TEST(program_only_polls),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
