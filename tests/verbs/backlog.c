/*
 * Large messages, which the gate holds back and splits. Requests behind them must keep their order,
 * and the messages must finish even if the program makes no further verbs call.
 */
#include <signal.h>
#include <string.h>

#include "fixture/traffic.h"

#define LARGE_SIZE (2 * MIB + 5)
#define SMALL_SIZE 16

static struct options large_options(void)
{
    struct options options = default_options();

    options.buffer_size = LARGE_SIZE + KIB;
    options.min_rnr_timer = rnr_timer_for_backlogs();
    return options;
}

static struct span large(const struct endpoint *endpoint)
{
    return span_of(endpoint->buffer, 0, LARGE_SIZE);
}

static struct span small(const struct endpoint *endpoint, size_t index)
{
    return span_of(endpoint->buffer, LARGE_SIZE + index * SMALL_SIZE, SMALL_SIZE);
}

/* The payload is pattern 1. */
static void post_large_write(const struct pair *pair, uint64_t id, unsigned flags)
{
    span_fill(large(&pair->a), 1);
    post_with_flags(&pair->a, id, IBV_WR_RDMA_WRITE, large(&pair->a), large(&pair->b), flags);
}

static void await_last_byte(const struct pair *pair, uint64_t pause_ns)
{
    const uint8_t *last = &pair->b.buffer.bytes[LARGE_SIZE - 1];
    uint64_t start_ns = clock_now_ns();

    while (__atomic_load_n(last, __ATOMIC_ACQUIRE) == GUARD_BYTE) {
        assert_true(clock_now_ns() - start_ns < PATIENCE_NS);
        if (pause_ns)
            clock_sleep(pause_ns);
    }
    expect_span(large(&pair->b), 1);
}

static void write_finishes_while_its_program_sleeps(void)
{
    struct pair pair = pair_open(large_options());

    post_large_write(&pair, 1, 0);
    await_last_byte(&pair, QUIET_NS);
}

static void write_finishes_while_its_program_spins_on_memory(void)
{
    struct pair pair = pair_open(large_options());

    post_large_write(&pair, 1, 0);
    await_last_byte(&pair, 0);
}

/* The one event must be for the whole message, not for a piece of it. */
static void write_finishes_while_its_program_blocks_on_a_channel(void)
{
    struct options options = large_options();

    options.with_channel = true;

    struct pair pair = pair_open(options);
    struct ibv_wc completion;

    for (uint64_t id = 1; id <= 3; id++) {
        span_wipe(large(&pair.b));
        assert_int_equal(ibv_req_notify_cq(pair.a.cq, 0), 0);
        post_large_write(&pair, id, IBV_SEND_SIGNALED);
        await_event(&pair.a);
        assert_int_equal(ibv_poll_cq(pair.a.cq, 1, &completion), 1);
        expect_status(completion, IBV_WC_SUCCESS);
        assert_int_equal(completion.wr_id, id);
        expect_span(large(&pair.b), 1);
    }
}

static void write_without_calls(int socket, void *unused)
{
    struct endpoint self = endpoint_open(large_options());
    struct region remote = endpoint_connect_over(&self, socket);

    (void)unused;
    span_fill(large(&self), 1);
    post(&self, 1, IBV_WR_RDMA_WRITE, large(&self), span_of(remote, 0, LARGE_SIZE));
    socket_barrier(socket);
}

/* Threads do not survive a fork, so the parent's can do nothing for the child. */
static void write_of_a_forked_child_finishes_while_it_blocks_on_a_socket(void)
{
    struct pair pair = pair_open(large_options());

    expect_working(&pair);

    struct child child = child_start(write_without_calls, NULL);

    pair = pair_reversed(&pair); /* The child is on the far side. */
    pair.b = endpoint_sibling(&pair.b);
    endpoint_connect_over(&pair.b, child.socket);
    await_last_byte(&pair, QUIET_NS);
    socket_barrier(child.socket);
    child_join(child);
}

static void stalled_qps_with_large_backlogs_hold_up_no_other(void)
{
    struct pair pair = pair_open(large_options());
    struct pair stalled[3];

    for (size_t i = 0; i < ARRAY_SIZE(stalled); i++) {
        stalled[i] = pair_sibling(&pair);
        post(&stalled[i].a, 1, IBV_WR_SEND, span_of(pair.a.buffer, 0, i * 100 * KIB), NO_SPAN);
        post_large_write(&stalled[i], 2, IBV_SEND_SIGNALED);
    }
    expect_working(&pair);
    span_fill(large(&pair.a), 1);
    for (size_t i = ARRAY_SIZE(stalled); i-- > 0;) {
        post_receive(&stalled[i].b, 1, large(&pair.b));
        expect_success(&stalled[i].a, 1);
        expect_success(&stalled[i].a, 2);
        expect_received(&stalled[i].b, 1, IBV_WR_SEND, i * 100 * KIB);
        expect_span(large(&pair.b), 1);
    }
}

static void list_that_starts_small_delivers_its_large_request(void)
{
    struct pair pair = pair_open(large_options());
    struct span sources[] = {small(&pair.a, 0), large(&pair.a)};
    struct ibv_send_wr list[] = {work_request(1, IBV_WR_RDMA_WRITE, &sources[0], small(&pair.b, 0)),
                                 work_request(2, IBV_WR_RDMA_WRITE, &sources[1], large(&pair.b))};

    span_fill(sources[0], 1);
    span_fill(sources[1], 2);
    link_requests(list, ARRAY_SIZE(list));
    post_list(&pair.a, list);
    expect_success(&pair.a, 1);
    expect_success(&pair.a, 2);
    expect_span(small(&pair.b, 0), 1);
    expect_span(large(&pair.b), 2);
}

static void nothing_vanishes_from_a_list_behind_a_large_read(void)
{
    struct pair pair = pair_open(large_options());
    struct span locals[] = {large(&pair.a), NO_SPAN, small(&pair.a, 0)};
    struct ibv_send_wr list[] = {work_request(1, IBV_WR_RDMA_READ, &locals[0], large(&pair.b)),
                                 work_request(2, IBV_WR_RDMA_WRITE, &locals[1], NO_SPAN),
                                 work_request(3, IBV_WR_RDMA_WRITE, &locals[2], small(&pair.b, 0))};

    span_fill(large(&pair.b), 1);
    span_fill(locals[2], 3);
    link_requests(list, ARRAY_SIZE(list));
    post_list(&pair.a, list);
    expect_sent(&pair.a, 1, IBV_WR_RDMA_READ, LARGE_SIZE);
    expect_sent(&pair.a, 2, IBV_WR_RDMA_WRITE, 0);
    expect_sent(&pair.a, 3, IBV_WR_RDMA_WRITE, SMALL_SIZE);
    expect_span(large(&pair.a), 1);
    expect_span(small(&pair.b, 0), 3);
}

static void inline_data_behind_a_large_write_is_copied_when_posted(void)
{
    struct pair pair = pair_open(large_options());

    post_large_write(&pair, 0, 0);
    for (size_t i = 0; i < 8; i++) {
        span_fill(small(&pair.a, 0), i);
        post_with_flags(&pair.a, i, IBV_WR_RDMA_WRITE, small(&pair.a, 0), small(&pair.b, i),
                        IBV_SEND_INLINE | IBV_SEND_SIGNALED);
        span_wipe(small(&pair.a, 0));
    }
    for (size_t i = 0; i < 8; i++) {
        expect_success(&pair.a, i);
        expect_span(small(&pair.b, i), i);
    }
}

static void id_of_all_ones_completes_like_any_other(void)
{
    struct pair pair = pair_open(large_options());

    post_large_write(&pair, UINT64_MAX, IBV_SEND_SIGNALED);
    post(&pair.a, UINT64_MAX, IBV_WR_RDMA_WRITE, small(&pair.a, 0), small(&pair.b, 0));
    expect_success(&pair.a, UINT64_MAX);
    expect_success(&pair.a, UINT64_MAX);
    expect_no_completion(pair.a.cq);
}

static void failure_in_the_middle_of_an_unsignalled_write_is_reported_once(void)
{
    struct pair pair = pair_open(large_options());
    struct span overrun = span_of(pair.b.buffer, LARGE_SIZE / 2, LARGE_SIZE);

    post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, large(&pair.a), overrun, 0);
    post_large_write(&pair, 2, 0);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_completion(&pair.a, 2, IBV_WC_WR_FLUSH_ERR);
    expect_no_completion(pair.a.cq);
    expect_bytes(pair.b.buffer.bytes, LARGE_SIZE / 2, GUARD_BYTE);
}

static void large_read_needs_the_rights_of_a_read_and_no_others(void)
{
    struct options options = large_options();

    options.qp_access = IBV_ACCESS_REMOTE_READ;

    struct pair pair = pair_open(options);
    struct span destination = span_all(
        region_register(pair.a.pd, pair.a.buffer.bytes, LARGE_SIZE, IBV_ACCESS_LOCAL_WRITE));
    struct span unreadable = span_all(region_register(pair.b.pd, pair.b.buffer.bytes, LARGE_SIZE,
                                                      FULL_ACCESS & ~IBV_ACCESS_REMOTE_READ));

    post_receive(&pair.a, 2, small(&pair.a, 0));
    expect_delivery(&pair, IBV_WR_RDMA_READ, destination, large(&pair.b));
    expect_no_completion(pair.a.cq);
    span_fill(unreadable, 1);
    post(&pair.a, 1, IBV_WR_RDMA_READ, destination, unreadable);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_untouched(pair.a.buffer);
}

static void short_sends_into_large_receives_stay_aligned(void)
{
    const size_t sizes[] = {SMALL_SIZE, MIB + 1, 0, LARGE_SIZE};
    struct pair pair = pair_open(large_options());

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
        post_receive(&pair.b, i, large(&pair.b));
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        pattern_fill(pair.a.buffer.bytes, sizes[i], i);
        post(&pair.a, i, IBV_WR_SEND, span_of(pair.a.buffer, 0, sizes[i]), NO_SPAN);
        expect_success(&pair.a, i);
        expect_received(&pair.b, i, IBV_WR_SEND, sizes[i]);
        expect_pattern(pair.b.buffer.bytes, sizes[i], i);
    }
}

static void large_write_behind_another_gathers_from_the_most_sges(void)
{
    struct pair pair = pair_open_unconnected(large_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&pair.a);
    struct ibv_device_attr device;
    struct ibv_sge sges[32];

    assert_int_equal(ibv_query_device(pair.a.context, &device), 0);

    const size_t count = min_u64(device.max_sge, ARRAY_SIZE(sges));
    const size_t piece = LARGE_SIZE / count;
    struct ibv_send_wr request = work_request(2, IBV_WR_RDMA_WRITE, &NO_SPAN, large(&pair.b));

    attributes.cap.max_send_sge = count;
    endpoint_create_qp(&pair.a, attributes);
    pair_connect(&pair);
    for (size_t i = 0; i < count; i++)
        sges[i] = span_of(pair.a.buffer, (count - 1 - i) * piece, piece).sge;
    request.sg_list = sges;
    request.num_sge = count;
    post_large_write(&pair, 1, 0);
    post_list(&pair.a, &request);
    memset(sges, 0, sizeof(sges));
    expect_success(&pair.a, 2);
    for (size_t i = 0; i < count; i++)
        assert_memory_equal(pair.b.buffer.bytes + i * piece,
                            pair.a.buffer.bytes + (count - 1 - i) * piece, piece);
}

static void qps_can_be_destroyed_in_the_middle_of_large_writes(void)
{
    struct pair pair = pair_open(large_options());
    struct span target = span_all(region_new(pair.b.pd, MEMORY_ALIGNED, LARGE_SIZE));

    for (int round = 0; round < 8; round++) {
        struct pair doomed = pair_sibling(&pair);

        post_with_flags(&doomed.a, 1, IBV_WR_RDMA_WRITE, large(&pair.a), target, 0);
        release(doomed.a.qp);
    }
    expect_working(&pair);
}

static void signal_handlers_are_left_alone(void)
{
    struct sigaction before[NSIG] = {0};
    struct sigaction after;

    for (int number = 1; number <= SIGSYS; number++)
        assert_int_equal(sigaction(number, NULL, &before[number]), 0);
    write_finishes_while_its_program_sleeps();
    for (int number = 1; number <= SIGSYS; number++) {
        assert_int_equal(sigaction(number, NULL, &after), 0);
        assert_true(after.sa_handler == before[number].sa_handler);
    }
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(write_finishes_while_its_program_sleeps),
        TEST(write_finishes_while_its_program_spins_on_memory),
        TEST(write_finishes_while_its_program_blocks_on_a_channel),
        TEST(write_of_a_forked_child_finishes_while_it_blocks_on_a_socket),
        TEST(stalled_qps_with_large_backlogs_hold_up_no_other),
        TEST(list_that_starts_small_delivers_its_large_request),
        TEST(nothing_vanishes_from_a_list_behind_a_large_read),
        TEST(inline_data_behind_a_large_write_is_copied_when_posted),
        TEST(id_of_all_ones_completes_like_any_other),
        TEST(failure_in_the_middle_of_an_unsignalled_write_is_reported_once),
        TEST(large_read_needs_the_rights_of_a_read_and_no_others),
        TEST(short_sends_into_large_receives_stay_aligned),
        TEST(large_write_behind_another_gathers_from_the_most_sges),
        TEST(qps_can_be_destroyed_in_the_middle_of_large_writes),
        TEST(signal_handlers_are_left_alone),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
