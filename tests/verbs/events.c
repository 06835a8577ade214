/* Completion channels. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "fixture/traffic.h"

#define SIZE 100

enum wake_on {
    ANY_COMPLETION,
    SOLICITED_ONLY,
};

static struct options channel_options(void)
{
    struct options options = default_options();

    options.with_channel = true;
    return options;
}

static void arm(struct ibv_cq *cq, enum wake_on wake_on)
{
    assert_int_equal(ibv_req_notify_cq(cq, wake_on == SOLICITED_ONLY), 0);
}

static bool becomes_readable(const struct ibv_comp_channel *channel, uint64_t within_ns)
{
    struct pollfd watched = {.fd = channel->fd, .events = POLLIN};
    int ready = poll(&watched, 1, (int)(within_ns / MILLISECOND));

    assert_return_code(ready, errno);
    return ready > 0;
}

/* Blocks in ibv_get_cq_event(), and acknowledges the event. */
static struct ibv_cq *take_event(struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq;
    void *cq_context;

    assert_return_code(ibv_get_cq_event(channel, &cq, &cq_context), errno);
    assert_ptr_equal(cq_context, cq->cq_context);
    ibv_ack_cq_events(cq, 1);
    return cq;
}

static void expect_event(const struct endpoint *endpoint)
{
    assert_true(becomes_readable(endpoint->channel, PATIENCE_NS));
    assert_ptr_equal(take_event(endpoint->channel), endpoint->cq);
}

static void expect_no_event(const struct endpoint *endpoint)
{
    assert_false(becomes_readable(endpoint->channel, QUIET_NS));
}

/* Sends one message, and leaves its receive completion in b's CQ. */
static void deliver(const struct pair *pair, enum ibv_wr_opcode opcode, unsigned flags)
{
    struct span source = span_of(pair->a.buffer, 0, SIZE);
    struct span target = span_of(pair->b.buffer, 0, SIZE);

    span_fill(source, 1);
    span_wipe(target);
    prepare_for(&pair->b, 1, opcode, target);
    post_with_flags(&pair->a, 1, opcode, source, target, flags | IBV_SEND_SIGNALED);
    expect_success(&pair->a, 1);
}

/* After an event, a single poll must find the completion and its data. */
static void expect_delivered_at_once(const struct endpoint *receiver)
{
    struct ibv_wc completion;

    assert_int_equal(ibv_poll_cq(receiver->cq, 1, &completion), 1);
    expect_status(completion, IBV_WC_SUCCESS);
    expect_span(span_of(receiver->buffer, 0, SIZE), 1);
}

static void no_event_unless_armed(void)
{
    struct pair pair = pair_open(channel_options());

    deliver(&pair, IBV_WR_SEND, IBV_SEND_SOLICITED);
    expect_success(&pair.b, 1);
    expect_no_event(&pair.a);
    expect_no_event(&pair.b);
}

static void no_event_without_a_completion(void)
{
    struct pair pair = pair_open(channel_options());

    arm(pair.a.cq, ANY_COMPLETION);
    arm(pair.b.cq, ANY_COMPLETION);
    post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer),
                    0);
    expect_no_event(&pair.a);
    expect_no_event(&pair.b);
}

static void send_completion_raises_an_event(void)
{
    struct pair pair = pair_open(channel_options());

    span_fill(span_all(pair.b.buffer), 1);
    arm(pair.a.cq, ANY_COMPLETION);
    post(&pair.a, 1, IBV_WR_RDMA_READ, span_of(pair.a.buffer, 0, SIZE), span_all(pair.b.buffer));
    expect_event(&pair.a);
    expect_delivered_at_once(&pair.a);
}

/*
 * Verbs does not promise this event, but Mellanox adapters raise it, and programs that poll and
 * then arm without polling again rely on that.
 */
static void expect_event_for_each_unpolled_completion(struct pair pair)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(pair.a.context, &device), 0);
    skip_if(device.vendor_id != 0x02c9, "the device is of another vendor");
    for (int i = 0; i < 2; i++) {
        prepare_for(&pair.b, i, IBV_WR_SEND, span_all(pair.b.buffer));
        post(&pair.a, i, IBV_WR_SEND, span_of(pair.a.buffer, 0, SIZE), NO_SPAN);
        expect_success(&pair.b, i);
        clock_sleep(QUIET_NS);
        arm(pair.a.cq, ANY_COMPLETION);
        expect_event(&pair.a);
        expect_success(&pair.a, i);
    }
}

static void mellanox_raises_an_event_for_an_unpolled_completion(void)
{
    expect_event_for_each_unpolled_completion(pair_open(channel_options()));
}

static void mellanox_raises_that_event_on_a_channel_of_two_cqs(void)
{
    struct pair pair = pair_open_unconnected(channel_options());

    pair.a.cq = cq_new(&pair.a, NULL);

    struct ibv_qp_init_attr attributes = qp_init_attributes(&pair.a);
    attributes.recv_cq = cq_new(&pair.a, NULL);
    endpoint_create_qp(&pair.a, attributes);
    pair_connect(&pair);
    expect_event_for_each_unpolled_completion(pair);
}

static void arming_gives_one_event_however_often_it_is_repeated(void)
{
    struct pair pair = pair_open(channel_options());

    for (int round = 0; round < 2; round++) {
        arm(pair.b.cq, ANY_COMPLETION);
        arm(pair.b.cq, ANY_COMPLETION);
        deliver(&pair, IBV_WR_SEND, 0);
        expect_event(&pair.b);
        expect_delivered_at_once(&pair.b);
        deliver(&pair, IBV_WR_SEND, 0);
        expect_success(&pair.b, 1);
        expect_no_event(&pair.b);
    }
}

static void solicited_only_waits_for_a_solicited_message(void)
{
    const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM};
    struct pair pair = pair_open(channel_options());

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        arm(pair.b.cq, SOLICITED_ONLY);
        deliver(&pair, opcodes[i], 0);
        expect_success(&pair.b, 1);
        expect_no_event(&pair.b);
        deliver(&pair, opcodes[i], IBV_SEND_SOLICITED);
        expect_event(&pair.b);
        expect_delivered_at_once(&pair.b);
    }
}

static void solicited_only_ignores_the_senders_own_completion(void)
{
    struct pair pair = pair_open(channel_options());

    arm(pair.a.cq, SOLICITED_ONLY);
    deliver(&pair, IBV_WR_SEND, IBV_SEND_SOLICITED);
    expect_no_event(&pair.a);
}

static void arming_for_any_completion_overrides_solicited_only(void)
{
    struct pair pair = pair_open(channel_options());

    for (int any_first = 0; any_first < 2; any_first++) {
        arm(pair.b.cq, any_first ? ANY_COMPLETION : SOLICITED_ONLY);
        arm(pair.b.cq, any_first ? SOLICITED_ONLY : ANY_COMPLETION);
        deliver(&pair, IBV_WR_SEND, 0);
        expect_event(&pair.b);
        expect_delivered_at_once(&pair.b);
    }
}

static void fail_while_armed(enum wake_on wake_on)
{
    struct pair pair = pair_open(channel_options());
    struct span unknown = span_all(pair.b.buffer);

    unknown.rkey ^= 1;
    arm(pair.a.cq, wake_on);
    post_with_flags(&pair.a, 1, IBV_WR_RDMA_WRITE, span_of(pair.a.buffer, 0, SIZE), unknown, 0);
    expect_event(&pair.a);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
}

static void error_completion_raises_an_event(void)
{
    fail_while_armed(ANY_COMPLETION);
}

static void error_completion_counts_as_solicited(void)
{
    if (!skip_check_on_soft_roce("does not count an error as solicited"))
        fail_while_armed(SOLICITED_ONLY);
}

static void flushed_receive_raises_an_event(void)
{
    struct pair pair = pair_open(channel_options());

    post_receive(&pair.b, 1, NO_SPAN);
    arm(pair.b.cq, ANY_COMPLETION);
    qp_force(pair.b.qp, IBV_QPS_ERR);
    expect_event(&pair.b);
    expect_completion(&pair.b, 1, IBV_WC_WR_FLUSH_ERR);
}

static void expect_would_block(struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq;
    void *cq_context;

    assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), -1);
    assert_int_equal(errno, EAGAIN);
}

static void non_blocking_channel_is_readable_exactly_while_an_event_waits(void)
{
    struct pair pair = pair_open(channel_options());

    assert_return_code(fcntl(pair.b.channel->fd, F_SETFL, O_NONBLOCK), errno);
    arm(pair.b.cq, ANY_COMPLETION);
    expect_would_block(pair.b.channel);
    deliver(&pair, IBV_WR_SEND, 0);
    assert_true(becomes_readable(pair.b.channel, PATIENCE_NS));
    expect_delivered_at_once(&pair.b);
    expect_event(&pair.b);
    expect_no_event(&pair.b);
    expect_would_block(pair.b.channel);
}

static void cqs_on_one_channel_are_told_apart(void)
{
    struct pair first = pair_open(channel_options());
    struct pair pairs[3];

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        first.b.cq = cq_new(&first.b, &pairs[i]);
        pairs[i] = pair_sibling(&first);
        arm(pairs[i].b.cq, ANY_COMPLETION);
    }
    deliver(&pairs[2], IBV_WR_SEND, 0);
    deliver(&pairs[0], IBV_WR_SEND, 0);

    const struct pair *one = take_event(first.b.channel)->cq_context;
    const struct pair *other = take_event(first.b.channel)->cq_context;

    assert_true((one == &pairs[2] && other == &pairs[0]) ||
                (one == &pairs[0] && other == &pairs[2]));
    expect_no_event(&first.b);
    deliver(&pairs[1], IBV_WR_SEND, 0);
    expect_event(&pairs[1].b);
}

static void event_of_a_destroyed_cq_is_never_delivered(void)
{
    struct pair lasting = pair_open(channel_options());
    struct pair doomed = lasting;

    doomed.b.cq = cq_new(&doomed.b, NULL);
    doomed = pair_sibling(&doomed);
    arm(doomed.b.cq, ANY_COMPLETION);
    deliver(&doomed, IBV_WR_SEND, 0);
    assert_true(becomes_readable(doomed.b.channel, PATIENCE_NS));
    release(doomed.b.qp);
    release(doomed.b.cq);

    arm(lasting.b.cq, ANY_COMPLETION);
    deliver(&lasting, IBV_WR_SEND, 0);
    expect_event(&lasting.b);
}

static void destroying_a_cq_keeps_the_events_of_the_others(void)
{
    struct pair lasting = pair_open(channel_options());
    struct pair doomed = lasting;

    doomed.b.cq = cq_new(&doomed.b, NULL);
    doomed = pair_sibling(&doomed);
    arm(doomed.b.cq, ANY_COMPLETION);
    arm(lasting.b.cq, ANY_COMPLETION);
    deliver(&lasting, IBV_WR_SEND, 0);
    deliver(&doomed, IBV_WR_SEND, 0);
    expect_no_completion(lasting.a.cq);
    release(doomed.b.qp);
    release(doomed.b.cq);
    expect_event(&lasting.b);
    expect_no_event(&lasting.b);
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void channel_takes_one_descriptor(void)
{
    struct ibv_context *context = device_open();
    int before = count_descriptors();
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

    assert_non_null(channel);
    assert_int_equal(count_descriptors(), before + 1);
    assert_int_equal(ibv_destroy_comp_channel(channel), 0);
    assert_int_equal(count_descriptors(), before);
}

#define PING_PONGS 1000

/* The usual loop: poll, arm, poll again, and only then sleep. A lost wake-up hangs it. */
static struct ibv_wc sleep_for_completion(const struct endpoint *endpoint)
{
    struct ibv_wc completion;

    while (ibv_poll_cq(endpoint->cq, 1, &completion) == 0) {
        arm(endpoint->cq, ANY_COMPLETION);
        if (ibv_poll_cq(endpoint->cq, 1, &completion) != 0)
            break;
        assert_ptr_equal(take_event(endpoint->channel), endpoint->cq);
    }
    expect_status(completion, IBV_WC_SUCCESS);
    return completion;
}

static void play_ping_pong(int socket, enum memory_kind memory, bool serves)
{
    struct options options = channel_options();

    options.memory = memory;

    struct endpoint self = endpoint_open(options);
    struct span outgoing = span_of(self.buffer, 0, SIZE);
    struct span incoming = span_of(self.buffer, SIZE, SIZE);

    endpoint_connect_over(&self, socket);
    for (uint32_t turn = 0; turn < 2 * PING_PONGS; turn++) {
        bool sending = turn % 2 != serves;

        if (sending) {
            span_fill(outgoing, turn);
            post(&self, turn, IBV_WR_SEND, outgoing, NO_SPAN);
        } else {
            post_receive(&self, turn, incoming);
        }
        assert_int_equal(sleep_for_completion(&self).wr_id, turn);
        expect_span(sending ? outgoing : incoming, turn);
    }
    socket_barrier(socket);
}

static void return_pings(int socket, void *unused)
{
    (void)unused;
    play_ping_pong(socket, MEMORY_SHARED, false);
}

static void processes_that_sleep_between_messages_miss_no_wake_up(void)
{
    struct child peer = child_start(return_pings, NULL);

    play_ping_pong(peer.socket, MEMORY_ALIGNED, true);
    child_join(peer);
}

static void wait_for_one_message(void *endpoint)
{
    const struct endpoint *receiver = endpoint;

    assert_ptr_equal(take_event(receiver->channel), receiver->cq);
    expect_delivered_at_once(receiver);
}

static void thread_that_waits_for_an_event_blocks_no_other_verb(void)
{
    struct pair pair = pair_open(channel_options());

    arm(pair.b.cq, ANY_COMPLETION);

    pthread_t waiter = thread_start(wait_for_one_message, &pair.b);

    clock_sleep(QUIET_NS);
    release(cq_new(&pair.b, NULL));
    deliver(&pair, IBV_WR_SEND, 0);
    thread_join(waiter);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(no_event_unless_armed),
        TEST(no_event_without_a_completion),
        TEST(send_completion_raises_an_event),
        TEST(mellanox_raises_an_event_for_an_unpolled_completion),
        TEST(mellanox_raises_that_event_on_a_channel_of_two_cqs),
        TEST(arming_gives_one_event_however_often_it_is_repeated),
        TEST(solicited_only_waits_for_a_solicited_message),
        TEST(solicited_only_ignores_the_senders_own_completion),
        TEST(arming_for_any_completion_overrides_solicited_only),
        TEST(error_completion_raises_an_event),
        TEST(error_completion_counts_as_solicited),
        TEST(flushed_receive_raises_an_event),
        TEST(non_blocking_channel_is_readable_exactly_while_an_event_waits),
        TEST(cqs_on_one_channel_are_told_apart),
        TEST(event_of_a_destroyed_cq_is_never_delivered),
        TEST(destroying_a_cq_keeps_the_events_of_the_others),
        TEST(channel_takes_one_descriptor),
        TEST(processes_that_sleep_between_messages_miss_no_wake_up),
        TEST(thread_that_waits_for_an_event_blocks_no_other_verb),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
