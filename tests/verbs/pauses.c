/* The SQD state and rate limits, which both hold back a send queue, and IBV_EVENT_COMM_EST. */
#include <errno.h>

#include "fixture/traffic.h"

#define MESSAGES 8

static void drain(struct ibv_qp *qp, bool with_event)
{
    assert_int_equal(qp_modify(qp, IBV_QPS_SQD,
                               (struct ibv_qp_attr){.en_sqd_async_notify = with_event},
                               IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY),
                     0);
}

static void resume(struct ibv_qp *qp)
{
    assert_int_equal(qp_modify(qp, IBV_QPS_RTS, (struct ibv_qp_attr){0}, IBV_QP_STATE), 0);
}

static struct ibv_qp_attr query(struct ibv_qp *qp)
{
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr init;

    assert_int_equal(ibv_query_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_AV, &init), 0);
    return attributes;
}

static void drained_qp_keeps_new_requests_and_still_answers(void)
{
    struct pair pair = pair_open(default_options()), reversed = pair_reversed(&pair);
    struct span local = span_of(pair.a.buffer, 0, 64), remote = span_of(pair.b.buffer, 0, 64);

    drain(pair.a.qp, true);
    expect_async_event(pair.a.context, IBV_EVENT_SQ_DRAINED, pair.a.qp);
    assert_int_equal(query(pair.a.qp).qp_state, IBV_QPS_SQD);
    assert_false(query(pair.a.qp).sq_draining);
    expect_working(&reversed);
    span_fill(local, 1);
    for (uint64_t id = 0; id < MESSAGES; id++)
        post(&pair.a, id, IBV_WR_RDMA_WRITE, local, remote);
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_SQD, (struct ibv_qp_attr){.retry_cnt = 3},
                               IBV_QP_STATE | IBV_QP_RETRY_CNT),
                     0);
    expect_no_completion(pair.a.cq);
    expect_untouched(pair.b.buffer);
    resume(pair.a.qp);
    for (uint64_t id = 0; id < MESSAGES; id++)
        expect_success(&pair.a, id);
    expect_span(remote, 1);
    expect_no_async_event(pair.a.context);
}

/* Timing decides whether the first SEND has started before SQD, so both outcomes are accepted. */
static void draining_waits_for_the_request_under_way(void)
{
    struct pair pair = pair_open(default_options());

    post(&pair.a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_no_completion(pair.a.cq);
    drain(pair.a.qp, true);
    post(&pair.a, 2, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    post_receive(&pair.b, 1, NO_SPAN);
    post_receive(&pair.b, 2, NO_SPAN);
    expect_async_event(pair.a.context, IBV_EVENT_SQ_DRAINED, pair.a.qp);

    struct ibv_wc received[2];
    int count = ibv_poll_cq(pair.b.cq, 2, received);
    assert_in_range(count, 0, 1);
    expect_no_completion(pair.b.cq);
    resume(pair.a.qp);
    for (uint64_t id = 1 + count; id <= 2; id++)
        expect_success(&pair.b, id);
}

static void drained_qp_is_silent_unless_asked_and_can_be_flushed(void)
{
    struct pair pair = pair_open(default_options());

    drain(pair.a.qp, false);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, NO_SPAN, NO_SPAN);
    expect_no_async_event(pair.a.context);
    qp_force(pair.a.qp, IBV_QPS_ERR);
    expect_completion(&pair.a, 1, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
}

static void first_message_in_rtr_is_announced_once(void)
{
    struct pair pair = pair_open_unconnected(default_options());

    endpoint_advance(&pair.a, endpoint_address(&pair.b), IBV_QPS_RTS);
    endpoint_advance(&pair.b, endpoint_address(&pair.a), IBV_QPS_RTR);
    expect_working(&pair);
    expect_async_event(pair.b.context, IBV_EVENT_COMM_EST, pair.b.qp);
    expect_no_async_event(pair.b.context);
}

static int limit(struct ibv_qp *qp, uint32_t kbps)
{
    return ibv_modify_qp_rate_limit(qp, &(struct ibv_qp_rate_limit_attr){.rate_limit = kbps});
}

/*
 * Asserts that the traffic takes at least half the time that the rate implies. The margin covers
 * the first message and the token bucket's initial burst. A busy machine only makes the traffic
 * slower.
 */
static void expect_no_faster(const struct pair *pair, uint64_t mbps, size_t size, uint64_t count)
{
    struct span local = span_of(pair->a.buffer, 0, size), remote = span_of(pair->b.buffer, 0, size);
    uint64_t start_ns = clock_now_ns();

    /* This call makes the engine update its cached time, which is then later than start_ns. */
    assert_int_equal(query(pair->a.qp).qp_state, IBV_QPS_RTS);
    span_fill(local, 1);
    for (uint64_t id = 0; id < count; id++)
        post(&pair->a, id, IBV_WR_RDMA_WRITE, local, remote);
    for (uint64_t id = 0; id < count; id++)
        expect_success(&pair->a, id);
    assert_true(clock_now_ns() - start_ns >= count * size * 8 * MICROSECOND / mbps / 2);
    expect_span(remote, 1);
}

static void rate_limit_slows_large_and_small_messages(void)
{
    struct pair pair = pair_open(default_options());

    assert_int_equal(limit(pair.a.qp, 100000), 0);
    assert_int_equal(query(pair.a.qp).rate_limit, 100000);
    expect_no_faster(&pair, 100, 64 * KIB, MESSAGES);
    assert_int_equal(limit(pair.a.qp, 4000), 0);
    expect_no_faster(&pair, 4, 256, 64);
}

static void static_rate_of_the_path_is_a_limit_too(void)
{
    struct options options = default_options();

    options.buffer_size = MIB;

    struct pair pair = pair_open_unconnected(options);
    struct ibv_qp_attr attributes = connection_attributes(&pair.a, endpoint_address(&pair.b));

    attributes.ah_attr.static_rate = IBV_RATE_2_5_GBPS;
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
        assert_int_equal(qp_modify(pair.a.qp, state, attributes, required_mask(state)), 0);
    pair_connect(&pair);
    assert_int_equal(query(pair.a.qp).ah_attr.static_rate, IBV_RATE_2_5_GBPS);
    expect_no_faster(&pair, 2500, MIB, 32);
}

static void limited_qp_delays_no_other_and_is_freed_with_its_limit(void)
{
    struct pair pair = pair_open(default_options()), other = pair_sibling(&pair);

    assert_int_equal(limit(pair.a.qp, 1), 0);
    transfer(&pair, IBV_WR_SEND, span_all(pair.a.buffer), span_all(pair.b.buffer));
    /* At 1 kb/s, this must wait nine minutes. */
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, NO_SPAN, NO_SPAN);
    expect_working(&other);
    expect_no_completion(pair.a.cq);
    assert_int_equal(limit(pair.a.qp, 0), 0);
    expect_success(&pair.a, 1);
}

static void limit_needs_a_qp_that_can_send(void)
{
    assert_int_equal(limit(endpoint_open(default_options()).qp, 1000), EINVAL);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(drained_qp_keeps_new_requests_and_still_answers),
        TEST(draining_waits_for_the_request_under_way),
        TEST(drained_qp_is_silent_unless_asked_and_can_be_flushed),
        TEST(first_message_in_rtr_is_announced_once),
        TEST(static_rate_of_the_path_is_a_limit_too),
        TEST(limited_qp_delays_no_other_and_is_freed_with_its_limit),
        TEST(limit_needs_a_qp_that_can_send),
    };
    const struct test over_memory[] = {
        TEST(rate_limit_slows_large_and_small_messages),
    };

    harness_init(argc, argv);

    bool passed = harness_run(tests, ARRAY_SIZE(tests), NULL);
    return !(run_over_memory_kinds(over_memory, ARRAY_SIZE(over_memory)) && passed);
}
