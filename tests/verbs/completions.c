/* CQs: timestamps, resizing, overrun and moderation. */
#include <errno.h>
#include <poll.h>

#include "fixture/traffic.h"

static struct pair pair_on(struct pair pair, struct ibv_cq *cq)
{
    pair.b.cq = cq;
    endpoint_create_qp(&pair.b, qp_init_attributes(&pair.b));
    pair_connect(&pair);
    return pair;
}

static struct pair pair_with_small_cq(void)
{
    struct options options = default_options();

    options.queue_depth = 512;

    struct pair pair = pair_open_unconnected(options);
    pair.b.options.cq_depth = 8;
    return pair_on(pair, cq_new(&pair.b, NULL));
}

/* Sends `count` empty messages, and leaves their receive completions in b's CQ. */
static void deliver(const struct pair *pair, uint64_t first, uint64_t count)
{
    for (uint64_t id = first; id < first + count; id++) {
        post_receive(&pair->b, id, NO_SPAN);
        post(&pair->a, id, IBV_WR_SEND, NO_SPAN, NO_SPAN);
        expect_success(&pair->a, id);
    }
}

static uint64_t device_clock(struct ibv_context *context)
{
    struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};

    assert_int_equal(ibv_query_rt_values_ex(context, &values), 0);
    return values.raw_clock.tv_sec * SECOND + values.raw_clock.tv_nsec;
}

static uint64_t wall_clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static void expect_stamped(struct ibv_cq_ex *cq, enum ibv_wc_opcode opcode, uint64_t since)
{
    uint64_t start_ns = clock_now_ns();

    while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}) == ENOENT)
        keep_waiting(start_ns, "a completion");
    assert_int_equal(cq->status, IBV_WC_SUCCESS);
    assert_int_equal(ibv_wc_read_opcode(cq), opcode);
    assert_in_range(ibv_wc_read_completion_ts(cq), since, device_clock(cq->context));
    assert_in_range(ibv_wc_read_completion_wallclock_ns(cq), wall_clock_ns() - 2 * PATIENCE_NS,
                    wall_clock_ns() + PATIENCE_NS);
    ibv_end_poll(cq);
}

static void timestamps_lie_between_post_and_poll(void)
{
    struct pair ends = pair_open_unconnected(default_options());
    struct ibv_device_attr_ex device;
    struct ibv_cq_init_attr_ex attributes = {
        .cqe = 8,
        .wc_flags =
            IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
    };
    struct ibv_cq_ex *cq = own(ibv_create_cq_ex(ends.b.context, &attributes), destroy_cq);
    struct pair pair = pair_on(ends, ibv_cq_ex_to_cq(cq));

    assert_int_equal(ibv_query_device_ex(cq->context, NULL, &device), 0);
    assert_true(device.hca_core_clock && device.completion_timestamp_mask);
    for (uint64_t id = 0; id < 100; id++) {
        uint64_t since = device_clock(cq->context);

        deliver(&pair, id, 1);
        expect_stamped(cq, IBV_WC_RECV, since);
        since = device_clock(cq->context);
        post(&pair.b, id, IBV_WR_RDMA_WRITE, span_all(pair.b.buffer), span_all(pair.a.buffer));
        expect_stamped(cq, IBV_WC_RDMA_WRITE, since);
    }
}

static void growing_keeps_completions_that_wrap_round_the_ring(void)
{
    struct pair pair = pair_with_small_cq();
    uint64_t posted = 0, polled = 0;

    for (int round = 0; round < 4; round++) {
        uint64_t count = pair.b.cq->cqe - (posted - polled);

        deliver(&pair, posted, count);
        posted += count;
        for (int i = 0; i < 5; i++)
            expect_success(&pair.b, polled++);
        deliver(&pair, posted, 3);
        posted += 3;
        assert_int_equal(ibv_resize_cq(pair.b.cq, 3 * pair.b.cq->cqe), 0);
    }
    while (polled < posted)
        expect_success(&pair.b, polled++);
    expect_no_completion(pair.b.cq);
}

#define STREAM_LENGTH 2000

static void poll_the_stream(void *pair)
{
    for (uint64_t id = 0; id < STREAM_LENGTH; id++) {
        deliver(pair, id, 1);
        expect_success(&((struct pair *)pair)->b, id);
    }
}

static void growing_under_a_poller_loses_nothing(void)
{
    struct pair pair = pair_with_small_cq();
    pthread_t poller = thread_start(poll_the_stream, &pair);

    for (int depth = 32; depth <= 65536; depth *= 2) {
        clock_sleep(200 * MICROSECOND);
        assert_int_equal(ibv_resize_cq(pair.b.cq, depth), 0);
    }
    thread_join(poller);
}

static void cq_shrinks_only_as_far_as_what_it_holds(void)
{
    struct pair pair = pair_with_small_cq();

    deliver(&pair, 0, 6);
    assert_int_equal(ibv_resize_cq(pair.b.cq, 5), EINVAL);
    assert_int_equal(ibv_resize_cq(pair.b.cq, INT32_MAX), EINVAL);
    assert_int_equal(ibv_resize_cq(pair.b.cq, 6), 0);
    for (uint64_t id = 0; id < 6; id++)
        expect_success(&pair.b, id);
}

static void overrun_is_told_and_fails_the_qp(void)
{
    struct pair pair = pair_with_small_cq();

    deliver(&pair, 0, pair.b.cq->cqe);
    expect_no_async_event(pair.b.context);
    post_receive(&pair.b, 0, NO_SPAN);
    post(&pair.a, 0, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    expect_async_event(pair.b.context, IBV_EVENT_CQ_ERR, pair.b.cq);
    expect_async_event(pair.b.context, IBV_EVENT_QP_FATAL, pair.b.qp);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_ERR);
}

/* Makes b's CQ hold `count` more send completions, or overrun. */
static void send_without_polling(const struct pair *pair, uint64_t count)
{
    for (uint64_t id = 0; id < count; id++) {
        post_receive(&pair->a, id, NO_SPAN);
        post(&pair->b, id, IBV_WR_SEND, NO_SPAN, NO_SPAN);
        expect_success(&pair->a, id);
    }
    drain_wire();
    expect_no_completion(pair->a.cq);
}

static void cq_that_sends_have_just_filled_keeps_working(void)
{
    struct pair pair = pair_with_small_cq();
    uint64_t depth = pair.b.cq->cqe;

    send_without_polling(&pair, depth);
    for (uint64_t id = 0; id < depth; id++)
        expect_success(&pair.b, id);
    expect_no_async_event(pair.b.context);
    expect_working(&pair);
}

/* The gate may notice the overrun only when the program polls, so the events are awaited last. */
static void overrun_by_sends_is_told_and_fails_the_qp(void)
{
    struct pair pair = pair_with_small_cq();
    uint64_t depth = pair.b.cq->cqe;

    send_without_polling(&pair, depth + 1);
    for (uint64_t id = 0; id < depth; id++)
        expect_success(&pair.b, id);
    expect_async_event(pair.b.context, IBV_EVENT_CQ_ERR, pair.b.cq);
    expect_async_event(pair.b.context, IBV_EVENT_QP_FATAL, pair.b.qp);
    assert_int_equal(qp_state(pair.b.qp), IBV_QPS_ERR);
    post_receive(&pair.b, 0, NO_SPAN);
    expect_no_completion(pair.b.cq);
}

static struct pair pair_with_channel(void)
{
    struct options options = default_options();

    options.with_channel = true;
    return pair_open(options);
}

static void moderate_and_arm(struct ibv_cq *cq, uint16_t count, uint16_t period_us)
{
    struct ibv_modify_cq_attr moderation = {IBV_CQ_ATTR_MODERATE, {count, period_us}};

    assert_int_equal(ibv_modify_cq(cq, &moderation), 0);
    assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
}

static void moderated_event_waits_out_its_period(void)
{
    struct pair pair = pair_with_channel();
    uint64_t start_ns = clock_now_ns();

    moderate_and_arm(pair.b.cq, 4, 30000);
    deliver(&pair, 0, 3);
    await_event(&pair.b);
    assert_true(clock_now_ns() - start_ns >= 30 * MILLISECOND);
}

static void moderated_event_comes_once_with_its_count(void)
{
    struct pair pair = pair_with_channel();
    struct pollfd channel = {.fd = pair.b.channel->fd, .events = POLLIN};

    moderate_and_arm(pair.b.cq, 4, UINT16_MAX);
    deliver(&pair, 0, 4);
    assert_int_equal(poll(&channel, 1, 0), 1);
    await_event(&pair.b);
    assert_int_equal(poll(&channel, 1, 100), 0);
}

static void cq_may_go_while_its_event_is_deferred(void)
{
    struct pair pair = pair_with_channel();

    moderate_and_arm(pair.b.cq, 4, 5000);
    deliver(&pair, 0, 1);
    release(pair.b.qp);
    release(pair.b.cq);
    clock_sleep(QUIET_NS);
    pair = pair_open(default_options());
    expect_working(&pair);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(timestamps_lie_between_post_and_poll),
        TEST(growing_keeps_completions_that_wrap_round_the_ring),
        TEST(growing_under_a_poller_loses_nothing),
        TEST(cq_shrinks_only_as_far_as_what_it_holds),
        TEST(overrun_is_told_and_fails_the_qp),
        TEST(cq_that_sends_have_just_filled_keeps_working),
        TEST(overrun_by_sends_is_told_and_fails_the_qp),
        TEST(moderated_event_waits_out_its_period),
        TEST(moderated_event_comes_once_with_its_count),
        TEST(cq_may_go_while_its_event_is_deferred),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
