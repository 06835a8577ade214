/*
 * Checks the effect of each kind of `fairverbs fault` on a program. The program must be started by
 * `fairverbs run`, and injects the faults into its own tenant.
 */
#include <errno.h>

#include "system/inject_fault.h"
#include "verbs/fixture/traffic.h"

#define DRAWS 64

static void post_write(const struct pair *pair, uint64_t id)
{
    post(&pair->a, id, IBV_WR_RDMA_WRITE, span_of(pair->a.buffer, 0, 16),
         span_of(pair->b.buffer, 0, 16));
}

static void nth_call_fails_and_no_other(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *bytes = memory_new(MEMORY_ALIGNED, KIB);

    inject_fault("call --verb IBV_REG_MR --nth 3 --errno efault");
    region_register(pd, bytes, KIB, FULL_ACCESS);
    region_register(pd, bytes, KIB, FULL_ACCESS);
    assert_null(ibv_reg_mr(pd, bytes, KIB, FULL_ACCESS));
    assert_int_equal(errno, EFAULT);
    region_register(pd, bytes, KIB, FULL_ACCESS);
}

/* The CQs that the gate creates for itself must not count towards --nth. */
static void order_outlasts_contexts_and_counts_only_the_programs_calls(void)
{
    inject_fault("call --verb create_cq --nth 3");

    struct pair pair = pair_open(default_options());
    assert_null(ibv_create_cq(pair.a.context, 1, NULL, NULL, 0));
    assert_int_equal(errno, ENOMEM);

    inject_fault("call --verb open_device --errno EACCES");
    assert_null(ibv_open_device(pair.a.context->device));
    assert_int_equal(errno, EACCES);
    expect_working(&pair);
}

static void failed_call_does_nothing(void)
{
    struct pair pair = pair_open(default_options());
    struct span local = span_all(pair.a.buffer);
    struct ibv_recv_wr receive = {0}, *bad = NULL;
    struct ibv_wc completion;

    inject_fault("call --verb post_send --errno EINVAL");
    span_fill(local, 1);
    expect_post_refused(
        &pair.a, work_request(1, IBV_WR_RDMA_WRITE, &local, span_all(pair.b.buffer)), EINVAL);
    expect_no_completion(pair.a.cq);
    expect_untouched(pair.b.buffer);

    inject_fault("call --verb post_recv");
    assert_int_equal(ibv_post_recv(pair.b.qp, &receive, &bad), ENOMEM);
    assert_ptr_equal(bad, &receive);

    inject_fault("call --verb poll_cq");
    post_write(&pair, 2);
    assert_int_equal(ibv_poll_cq(pair.a.cq, 1, &completion), -ENOMEM);
    expect_success(&pair.a, 2);

    inject_fault("call --verb modify_qp");
    assert_int_equal(qp_modify(pair.a.qp, IBV_QPS_ERR, (struct ibv_qp_attr){0}, 0), ENOMEM);
    inject_fault("call --verb destroy_qp --errno EBUSY");
    assert_int_equal(ibv_destroy_qp(pair.a.qp), EBUSY);
    expect_working(&pair);
}

/* Returns a bit mask of the calls that failed. */
static uint64_t draw(struct ibv_context *context, int seed)
{
    struct ibv_port_attr port;
    uint64_t failed = 0;

    inject_fault("call --verb query_port --probability 0.25 --seed %d", seed);
    for (int i = 0; i < DRAWS; i++)
        failed |= (uint64_t)(ibv_query_port(context, PORT, &port) != 0) << i;
    inject_fault("clear");
    return failed;
}

static void seed_decides_which_calls_fail(void)
{
    struct ibv_context *context = device_open();
    uint64_t failed = draw(context, 7);

    assert_in_range(__builtin_popcountll(failed), DRAWS / 8, DRAWS / 2);
    assert_int_equal(draw(context, 7), failed);
    assert_int_not_equal(draw(context, 8), failed);
    for (int i = 0; i < DRAWS; i++)
        query_port(context);
}

static void nth_request_completes_in_error_and_the_rest_flush(void)
{
    struct pair pair = pair_open(default_options());
    struct pair other = pair_sibling(&pair);

    inject_fault("complete --nth 3 --status IBV_WC_REM_ACCESS_ERR");
    for (uint64_t id = 1; id <= 4; id++)
        post_write(&pair, id);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    expect_completion(&pair.a, 3, IBV_WC_REM_ACCESS_ERR);
    expect_completion(&pair.a, 4, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(qp_state(pair.a.qp), IBV_QPS_ERR);
    expect_working(&other);
}

static void broken_qp_raises_an_event_and_flushes(void)
{
    struct pair pair = pair_open(default_options());
    struct pair other = pair_sibling(&pair);

    post_receive(&pair.b, 1, span_all(pair.b.buffer));
    inject_fault("break --qp %#x", pair.b.qp->qp_num);
    expect_async_event(pair.b.context, IBV_EVENT_QP_FATAL, pair.b.qp);
    expect_completion(&pair.b, 1, IBV_WC_WR_FLUSH_ERR);
    expect_working(&other);

    inject_fault("break");
    expect_async_event(pair.b.context, IBV_EVENT_QP_FATAL, other.b.qp);
    expect_no_async_event(pair.b.context);
    assert_int_equal(qp_state(other.a.qp), IBV_QPS_ERR);
}

static void expect_port(struct ibv_context *context, enum ibv_event_type type,
                        enum ibv_port_state state)
{
    struct ibv_async_event event;

    assert_return_code(ibv_get_async_event(context, &event), errno);
    assert_int_equal(event.event_type, type);
    assert_int_equal(event.element.port_num, PORT);
    ibv_ack_async_event(&event);
    assert_int_equal(query_port(context).state, state);
}

static void port_that_is_down_carries_nothing_and_can_come_back(void)
{
    struct options long_timeout = default_options(), short_timeout = default_options();

    long_timeout.timeout = 19; /* 2 s, seven times. */
    long_timeout.retry_count = 7;
    short_timeout.timeout = 8;

    struct pair waiting = pair_open(long_timeout), failing = pair_open(short_timeout);
    inject_fault("port-down");
    expect_port(waiting.a.context, IBV_EVENT_PORT_ERR, IBV_PORT_DOWN);
    post_write(&waiting, 1);
    post_write(&failing, 2);
    expect_completion(&failing.a, 2, IBV_WC_RETRY_EXC_ERR);
    expect_no_completion(waiting.a.cq);

    inject_fault("port-up");
    expect_port(waiting.a.context, IBV_EVENT_PORT_ACTIVE, IBV_PORT_ACTIVE);
    expect_success(&waiting.a, 1);
    expect_working(&waiting);
}

static void delayed_request_comes_late_and_in_order(void)
{
    struct pair pair = pair_open(default_options());

    inject_fault("delay --time 50ms --nth 2");

    uint64_t start_ns = clock_now_ns();
    for (uint64_t id = 1; id <= 3; id++)
        post_write(&pair, id);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    assert_true(clock_now_ns() - start_ns >= 49 * MILLISECOND);
    expect_success(&pair.a, 3);

    inject_fault("delay --time 100us");
    expect_working(&pair);
    inject_fault("clear");
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(nth_call_fails_and_no_other),
        TEST(order_outlasts_contexts_and_counts_only_the_programs_calls),
        TEST(failed_call_does_nothing),
        TEST(seed_decides_which_calls_fail),
        TEST(nth_request_completes_in_error_and_the_rest_flush),
        TEST(broken_qp_raises_an_event_and_flushes),
        TEST(port_that_is_down_carries_nothing_and_can_come_back),
        TEST(delayed_request_comes_late_and_in_order),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
