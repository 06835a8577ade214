/* Receivers that are not ready, peers that are gone, flushing, and posts that are refused. */
#include <errno.h>
#include <unistd.h>

#include "fixture/traffic.h"

#define SIZE 100

static struct span slot(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, index * SIZE, SIZE);
}

static void expect_flushed(const struct endpoint *endpoint, uint64_t first_id, uint64_t last_id)
{
    for (uint64_t id = first_id; id <= last_id; id++)
        expect_completion(endpoint, id, IBV_WC_WR_FLUSH_ERR);
    expect_no_completion(endpoint->cq);
}

static void overflow_a_receive(size_t room)
{
    struct pair pair = pair_open(default_options());
    struct span receive = span_of(pair.b.buffer, 0, room);

    span_fill(span_all(pair.a.buffer), 1);
    post_receive(&pair.b, 1, receive);
    post(&pair.a, 1, IBV_WR_SEND, span_of(pair.a.buffer, 0, room + 1), NO_SPAN);

    struct ibv_wc sent = next_completion(pair.a.cq);
    struct ibv_wc received = next_completion(pair.b.cq);

    expect_untouched_around(pair.b.buffer, receive);
    assert_true(sent.status != IBV_WC_SUCCESS && received.status != IBV_WC_SUCCESS);
    if (skip_check_on_soft_roce("calls a receive that is too small an operation error"))
        return;
    expect_status(sent, IBV_WC_REM_INV_REQ_ERR);
    expect_status(received, IBV_WC_LOC_LEN_ERR);
}

static void receive_that_is_too_small_fails_both_sides(void)
{
    overflow_a_receive(SIZE);
    overflow_a_receive(20000);
}

static void exhaust_rnr_retries(enum ibv_wr_opcode opcode, uint8_t retries)
{
    struct options options = default_options();

    options.rnr_retry = retries;

    struct pair pair = pair_open(options);

    span_fill(slot(&pair.a, 0), 1);
    post(&pair.a, 1, opcode, slot(&pair.a, 0), slot(&pair.b, 0));
    expect_completion(&pair.a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
    expect_untouched(pair.b.buffer);
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_RTS);
}

static void send_without_a_receive_exhausts_its_rnr_retries(void)
{
    exhaust_rnr_retries(IBV_WR_SEND, 0);
    exhaust_rnr_retries(IBV_WR_SEND, 6);
}

static void write_with_immediate_without_a_receive_exhausts_its_rnr_retries(void)
{
    exhaust_rnr_retries(IBV_WR_RDMA_WRITE_WITH_IMM, 2);
}

static void late_receive_releases_a_send_and_what_waits_behind_it(void)
{
    struct pair pair = pair_open(default_options());

    span_fill(slot(&pair.a, 1), 1);
    span_fill(slot(&pair.a, 2), 2);
    post(&pair.a, 1, IBV_WR_SEND, slot(&pair.a, 1), NO_SPAN);
    post(&pair.a, 2, IBV_WR_RDMA_WRITE, slot(&pair.a, 2), slot(&pair.b, 2));
    expect_no_completion(pair.a.cq);
    expect_untouched(pair.b.buffer);

    post_receive(&pair.b, 1, slot(&pair.b, 1));
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    expect_received(&pair.b, 1, IBV_WR_SEND, SIZE);
    expect_span(slot(&pair.b, 1), 1);
    expect_span(slot(&pair.b, 2), 2);
}

static void each_rnr_retry_waits_for_the_receivers_timer(void)
{
    const uint64_t timer_ns = 40960 * MICROSECOND;
    struct pair pair = pair_open_unconnected(default_options());

    pair.a.options.rnr_retry = 3;
    pair.b.options.min_rnr_timer = 24; /* The encoding of timer_ns. */
    pair_connect(&pair);

    uint64_t start_ns = clock_now_ns();

    post(&pair.a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_completion(&pair.a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
    assert_in_range(clock_now_ns() - start_ns, 3 * timer_ns, NEVER);
}

static struct options short_timeout_options(void)
{
    struct options options = default_options();

    options.timeout = 12; /* 17 ms */
    options.retry_count = 2;
    return options;
}

static void expect_peer_unreachable(const struct pair *pair, enum ibv_wr_opcode opcode)
{
    span_fill(slot(&pair->a, 0), 1);
    post(&pair->a, 1, opcode, slot(&pair->a, 0), slot(&pair->b, 0));
    post(&pair->a, 2, opcode, slot(&pair->a, 0), slot(&pair->b, 0));
    expect_completion(&pair->a, 1, IBV_WC_RETRY_EXC_ERR);
    expect_flushed(&pair->a, 2, 2);
    expect_untouched(pair->b.buffer);
}

static void retries_run_out_when_the_peer_qp_is_destroyed(void)
{
    const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        struct pair pair = pair_open(short_timeout_options());

        release(pair.b.qp);
        expect_peer_unreachable(&pair, opcodes[i]);
    }
}

static void retries_run_out_when_the_peer_qp_is_reset_or_in_error(void)
{
    const enum ibv_qp_state states[] = {IBV_QPS_RESET, IBV_QPS_ERR};

    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        struct pair pair = pair_open(short_timeout_options());

        qp_force(pair.b.qp, states[i]);
        expect_peer_unreachable(&pair, IBV_WR_RDMA_WRITE);
    }
}

static void retries_reach_a_peer_that_connects_late(void)
{
    struct options options = default_options();

    options.timeout = 16; /* 268 ms */

    struct pair pair = pair_open_unconnected(options);

    endpoint_advance(&pair.a, endpoint_address(&pair.b), IBV_QPS_RTS);
    span_fill(slot(&pair.a, 0), 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, slot(&pair.a, 0), slot(&pair.b, 0));
    expect_no_completion(pair.a.cq);
    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_RTS);
    expect_success(&pair.a, 1);
    expect_span(slot(&pair.b, 0), 1);
}

static void wait_to_be_killed(int socket, void *options)
{
    struct endpoint self = endpoint_open(*(struct options *)options);

    endpoint_connect_over(&self, socket);
    pause();
}

/* A device may take a moment to learn of the death, so WRITEs go on until one fails. */
static void write_to_a_killed_process(enum memory_kind memory)
{
    struct options options = default_options();

    options.memory = memory;
    options.timeout = 14; /* 67 ms */

    struct child peer = child_start(wait_to_be_killed, &options);
    struct endpoint self = endpoint_open(options);
    struct span remote = span_all(endpoint_connect_over(&self, peer.socket));
    struct ibv_wc completion;

    post(&self, 1, IBV_WR_RDMA_WRITE, span_all(self.buffer), remote);
    expect_success(&self, 1);
    child_kill(peer);

    uint64_t start_ns = clock_now_ns();

    do {
        keep_waiting(start_ns, "a WRITE to fail");
        post(&self, 2, IBV_WR_RDMA_WRITE, span_all(self.buffer), remote);
        completion = next_completion(self.cq);
    } while (completion.status == IBV_WC_SUCCESS);
    expect_status(completion, IBV_WC_RETRY_EXC_ERR);
}

static void retries_run_out_when_the_peer_process_is_killed(void)
{
    write_to_a_killed_process(MEMORY_ALIGNED);
}

static void retries_run_out_when_a_peer_with_shared_memory_is_killed(void)
{
    write_to_a_killed_process(MEMORY_SHARED);
}

static void endless_rnr_retries_end_when_the_peer_goes(void)
{
    struct options options = default_options();

    options.timeout = 14; /* 67 ms */

    struct pair pair = pair_open(options);

    post(&pair.a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_no_completion(pair.a.cq);
    release(pair.b.qp);
    expect_completion(&pair.a, 1, IBV_WC_RETRY_EXC_ERR);
}

static void failure_flushes_later_requests_in_order_signalled_or_not(void)
{
    struct pair pair = pair_open(default_options());
    struct span source = slot(&pair.a, 0);
    struct ibv_send_wr requests[8];

    span_fill(source, 1);
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        requests[i] = work_request(i, IBV_WR_RDMA_WRITE, &source, slot(&pair.b, i));
        requests[i].send_flags = i % 2 ? IBV_SEND_SIGNALED : 0;
    }
    requests[2].wr.rdma.rkey ^= 1;
    link_requests(requests, ARRAY_SIZE(requests));
    post_list(&pair.a, requests);

    expect_success(&pair.a, 1);
    expect_completion(&pair.a, 2, IBV_WC_REM_ACCESS_ERR);
    expect_flushed(&pair.a, 3, ARRAY_SIZE(requests) - 1);
    expect_span(slot(&pair.b, 0), 1);
    expect_span(slot(&pair.b, 1), 1);
    expect_untouched_around(pair.b.buffer, span_of(pair.b.buffer, 0, 2 * (size_t)SIZE));
}

static void failure_of_a_send_flushes_the_receives_of_its_qp(void)
{
    struct pair pair = pair_open(default_options());
    struct span unknown = slot(&pair.b, 0);

    unknown.rkey ^= 1;
    for (uint64_t id = 2; id <= 5; id++)
        post_receive(&pair.a, id, slot(&pair.a, id));
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, slot(&pair.a, 0), unknown);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_flushed(&pair.a, 2, 5);
}

static void moving_to_error_flushes_waiting_sends(void)
{
    struct pair pair = pair_open(default_options());

    for (uint64_t id = 1; id <= 5; id++)
        post_with_flags(&pair.a, id, IBV_WR_SEND, slot(&pair.a, id), NO_SPAN, 0);
    qp_force(pair.a.qp, IBV_QPS_ERR);
    expect_flushed(&pair.a, 1, 5);
}

static void moving_to_error_flushes_receives(void)
{
    struct pair pair = pair_open(default_options());

    for (uint64_t id = 1; id <= 5; id++)
        post_receive(&pair.b, id, slot(&pair.b, id));
    qp_force(pair.b.qp, IBV_QPS_ERR);
    expect_flushed(&pair.b, 1, 5);
    expect_untouched(pair.b.buffer);
}

static void sends_posted_after_the_error_are_flushed(void)
{
    struct pair pair = pair_open(default_options());

    qp_force(pair.a.qp, IBV_QPS_ERR);
    span_fill(slot(&pair.a, 0), 1);
    for (uint64_t id = 1; id <= 3; id++)
        post_with_flags(&pair.a, id, IBV_WR_RDMA_WRITE, slot(&pair.a, 0), slot(&pair.b, 0), 0);
    expect_flushed(&pair.a, 1, 3);
    expect_untouched(pair.b.buffer);
}

static void receives_posted_after_the_error_are_flushed(void)
{
    struct pair pair = pair_open(default_options());

    qp_force(pair.b.qp, IBV_QPS_ERR);
    expect_no_completion(pair.b.cq);
    for (uint64_t id = 1; id <= 3; id++)
        post_receive(&pair.b, id, slot(&pair.b, id));
    if (!skip_check_on_soft_roce("does not flush a receive that is posted after the error"))
        expect_flushed(&pair.b, 1, 3);
}

static void failure_of_one_qp_spares_the_others(void)
{
    struct pair failing = pair_open(default_options());
    struct pair other = pair_sibling(&failing);
    struct span unknown = slot(&failing.b, 0);

    unknown.rkey ^= 1;
    post(&failing.a, 1, IBV_WR_RDMA_READ, slot(&failing.a, 0), unknown);
    expect_completion(&failing.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_working(&other);
}

static void full_send_queue_refuses_the_rest_of_a_list(void)
{
    struct pair pair = pair_open(default_options());
    const size_t room = pair.a.capacity.max_send_wr;
    struct ibv_send_wr *requests = test_calloc(room + 2, sizeof(*requests));
    struct ibv_send_wr *refused = NULL;

    for (size_t i = 0; i < room + 2; i++)
        requests[i] = work_request(i, IBV_WR_SEND, &NO_SPAN, NO_SPAN);
    link_requests(requests, room + 2);
    assert_int_equal(ibv_post_send(pair.a.qp, requests, &refused), ENOMEM);
    assert_ptr_equal(refused, &requests[room]);
    test_free(requests);

    for (size_t i = 0; i < room; i++) {
        post_receive(&pair.b, i, NO_SPAN);
        expect_success(&pair.b, i);
    }
    for (size_t i = 0; i < room; i++)
        expect_success(&pair.a, i);
    expect_working(&pair);
}

static void full_receive_queue_refuses_the_rest_of_a_list(void)
{
    struct pair pair = pair_open(default_options());
    const size_t room = pair.b.capacity.max_recv_wr;
    struct ibv_recv_wr list[] = {{.wr_id = room, .next = &list[1]}, {.wr_id = room + 1}};
    struct ibv_recv_wr *refused = NULL;

    for (uint64_t id = 1; id < room; id++)
        post_receive(&pair.b, id, NO_SPAN);
    assert_int_equal(ibv_post_recv(pair.b.qp, list, &refused), ENOMEM);
    assert_ptr_equal(refused, &list[1]);
    qp_force(pair.b.qp, IBV_QPS_ERR);
    expect_flushed(&pair.b, 1, room);
}

/* The request before the bad request runs, the next does not, and the QP stays usable. */
static void refuse_within_a_list(const struct pair *pair, struct ibv_send_wr bad)
{
    struct ibv_send_wr list[] = {work_request(1, IBV_WR_RDMA_WRITE, &NO_SPAN, NO_SPAN), bad,
                                 work_request(3, IBV_WR_RDMA_WRITE, &NO_SPAN, NO_SPAN)};
    struct ibv_send_wr *refused = NULL;

    link_requests(list, ARRAY_SIZE(list));
    assert_int_not_equal(ibv_post_send(pair->a.qp, list, &refused), 0);
    assert_ptr_equal(refused, &list[1]);
    expect_success(&pair->a, 1);
    expect_no_completion(pair->a.cq);
    expect_working(pair);
}

static struct ibv_sge *one_byte_sges(const struct endpoint *endpoint, size_t count)
{
    struct ibv_sge *sges = test_calloc(count, sizeof(*sges));

    for (size_t i = 0; i < count; i++)
        sges[i] = span_of(endpoint->buffer, i, 1).sge;
    return sges;
}

static void send_with_too_many_sges_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_send_wr request = work_request(2, IBV_WR_RDMA_WRITE, &NO_SPAN, slot(&pair.b, 0));

    request.num_sge = pair.a.capacity.max_send_sge + 1;
    request.sg_list = one_byte_sges(&pair.a, request.num_sge);
    refuse_within_a_list(&pair, request);
    test_free(request.sg_list);
}

static void receive_with_too_many_sges_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    struct ibv_recv_wr request = {.num_sge = pair.b.capacity.max_recv_sge + 1};
    struct ibv_recv_wr *refused = NULL;

    request.sg_list = one_byte_sges(&pair.b, request.num_sge);
    assert_int_equal(ibv_post_recv(pair.b.qp, &request, &refused), EINVAL);
    assert_ptr_equal(refused, &request);
    test_free(request.sg_list);
    expect_working(&pair);
}

static void oversize_inline_data_is_refused(void)
{
    struct pair pair = pair_open(default_options());
    struct span source = span_of(pair.a.buffer, 0, pair.a.capacity.max_inline_data + 1);
    struct ibv_send_wr request = work_request(2, IBV_WR_RDMA_WRITE, &source, slot(&pair.b, 0));

    request.send_flags |= IBV_SEND_INLINE;
    refuse_within_a_list(&pair, request);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(receive_that_is_too_small_fails_both_sides),
        TEST(send_without_a_receive_exhausts_its_rnr_retries),
        TEST(write_with_immediate_without_a_receive_exhausts_its_rnr_retries),
        TEST(late_receive_releases_a_send_and_what_waits_behind_it),
        TEST(each_rnr_retry_waits_for_the_receivers_timer),
        TEST(retries_run_out_when_the_peer_qp_is_destroyed),
        TEST(retries_run_out_when_the_peer_qp_is_reset_or_in_error),
        TEST(retries_reach_a_peer_that_connects_late),
        TEST(retries_run_out_when_the_peer_process_is_killed),
        TEST(retries_run_out_when_a_peer_with_shared_memory_is_killed),
        TEST(endless_rnr_retries_end_when_the_peer_goes),
        TEST(failure_flushes_later_requests_in_order_signalled_or_not),
        TEST(failure_of_a_send_flushes_the_receives_of_its_qp),
        TEST(moving_to_error_flushes_waiting_sends),
        TEST(moving_to_error_flushes_receives),
        TEST(sends_posted_after_the_error_are_flushed),
        TEST(receives_posted_after_the_error_are_flushed),
        TEST(failure_of_one_qp_spares_the_others),
        TEST(full_send_queue_refuses_the_rest_of_a_list),
        TEST(full_receive_queue_refuses_the_rest_of_a_list),
        TEST(send_with_too_many_sges_is_refused),
        TEST(receive_with_too_many_sges_is_refused),
        TEST(oversize_inline_data_is_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
