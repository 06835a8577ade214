/* Long streams, and many QPs, threads and processes at once. */
#include <stdatomic.h>
#include <sys/mman.h>

#include "fixture/traffic.h"

#define SLOT_SIZE 256
#define WINDOW 13 /* Messages in flight. The number divides no ring's size. */
#define THREADS 4

/* Message `id` has its own size and pattern, and takes one of the buffer's slots in turn. */
static struct span message(const struct endpoint *endpoint, uint64_t id)
{
    size_t slots = endpoint->buffer.size / SLOT_SIZE;

    return span_of(endpoint->buffer, id % slots * SLOT_SIZE, 1 + id * 37 % SLOT_SIZE);
}

static void send_message(const struct endpoint *sender, uint64_t id)
{
    span_fill(message(sender, id), id);
    post(sender, id, IBV_WR_SEND_WITH_IMM, message(sender, id), NO_SPAN);
}

static void expect_message(const struct endpoint *receiver, uint64_t id)
{
    expect_received(receiver, id, IBV_WR_SEND_WITH_IMM, message(receiver, id).sge.length);
    expect_span(message(receiver, id), id);
}

static void stream(const struct pair *pair, uint64_t count)
{
    for (uint64_t id = 0; id < count + WINDOW; id++) {
        if (id >= WINDOW) {
            expect_success(&pair->a, id - WINDOW);
            expect_message(&pair->b, id - WINDOW);
        }
        if (id < count) {
            post_receive(&pair->b, id, message(&pair->b, id));
            send_message(&pair->a, id);
        }
    }
}

static void rings_wrap_around_many_times(void)
{
    struct options options = default_options();

    options.queue_depth = WINDOW;
    options.cq_depth = WINDOW;

    struct pair pair = pair_open(options);

    stream(&pair, 5000);
}

/* Checks the completions of `count` messages, which were posted to the QPs in rotation. */
static void expect_each_qp_in_order(const struct endpoint *const *endpoints, size_t qps,
                                    size_t count)
{
    uint8_t *seen = memory_map(count, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    for (size_t i = 0; i < count; i++) {
        struct ibv_wc completion = next_completion(endpoints[0]->cq);
        uint64_t id = completion.wr_id;

        expect_status(completion, IBV_WC_SUCCESS);
        assert_in_range(id, 0, count - 1);
        assert_int_equal(completion.qp_num, endpoints[id % qps]->qp->qp_num);
        assert_true(id < qps || seen[id - qps]);
        assert_int_equal(seen[id]++, 0);
        expect_span(message(endpoints[0], id), id);
    }
}

static void many_qps_share_one_cq(void)
{
    enum {
        QPS = 32,
        MESSAGES = 8 * QPS
    };
    struct pair first = pair_open(default_options());
    struct pair pairs[QPS];
    const struct endpoint *senders[QPS];
    const struct endpoint *receivers[QPS];

    for (size_t i = 0; i < QPS; i++) {
        pairs[i] = pair_sibling(&first);
        senders[i] = &pairs[i].a;
        receivers[i] = &pairs[i].b;
    }
    for (uint64_t id = 0; id < MESSAGES; id++) {
        post_receive(receivers[id % QPS], id, message(&first.b, id));
        send_message(senders[id % QPS], id);
    }
    expect_each_qp_in_order(senders, QPS, MESSAGES);
    expect_each_qp_in_order(receivers, QPS, MESSAGES);
}

static void qp_that_waits_for_a_receive_holds_up_no_other(void)
{
    struct pair waiting = pair_open(default_options());
    struct pair busy = pair_sibling(&waiting);

    post(&waiting.a, 1, IBV_WR_SEND, NO_SPAN, NO_SPAN);
    stream(&busy, 100);
    post_receive(&waiting.b, 1, NO_SPAN);
    expect_success(&waiting.a, 1);
}

static void large_writes_cross_in_both_directions(void)
{
    const size_t half = 512 * KIB;
    struct options options = default_options();

    options.buffer_size = 2 * half;

    struct pair pair = pair_open(options);

    span_fill(span_of(pair.a.buffer, 0, half), 1);
    span_fill(span_of(pair.b.buffer, half, half), 2);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_of(pair.a.buffer, 0, half),
         span_of(pair.b.buffer, 0, half));
    post(&pair.b, 2, IBV_WR_RDMA_WRITE, span_of(pair.b.buffer, half, half),
         span_of(pair.a.buffer, half, half));
    expect_success(&pair.a, 1);
    expect_success(&pair.b, 2);
    expect_span(span_of(pair.b.buffer, 0, half), 1);
    expect_span(span_of(pair.a.buffer, half, half), 2);
}

static void run_threads(void (*run)(void *argument), void *argument)
{
    pthread_t threads[THREADS];

    for (size_t i = 0; i < THREADS; i++)
        threads[i] = thread_start(run, argument);
    for (size_t i = 0; i < THREADS; i++)
        thread_join(threads[i]);
}

struct shared_qp {
    struct pair pair;
    atomic_uint threads_started;
    /* Counted for the thread that posted, whichever thread polled. */
    atomic_uint completions[THREADS];
};

static void poll_for_everyone(struct shared_qp *shared)
{
    struct ibv_wc completions[3];
    int count = ibv_poll_cq(shared->pair.a.cq, ARRAY_SIZE(completions), completions);

    assert_in_range(count, 0, ARRAY_SIZE(completions));
    for (int i = 0; i < count; i++) {
        expect_status(completions[i], IBV_WC_SUCCESS);
        shared->completions[completions[i].wr_id % THREADS]++;
    }
}

static void write_through_shared_qp(void *argument)
{
    struct shared_qp *shared = argument;
    const struct pair *pair = &shared->pair;
    const unsigned self = shared->threads_started++;

    for (unsigned first = 0; first < 25 * WINDOW; first += WINDOW) {
        for (unsigned i = first; i < first + WINDOW; i++) {
            uint64_t id = i * THREADS + self;

            span_fill(message(&pair->a, id), id);
            post(&pair->a, id, IBV_WR_RDMA_WRITE, message(&pair->a, id), message(&pair->b, id));
        }
        for (uint64_t start_ns = clock_now_ns(); shared->completions[self] != first + WINDOW;) {
            poll_for_everyone(shared);
            keep_waiting(start_ns, "this thread's completions");
        }
        for (unsigned i = first; i < first + WINDOW; i++)
            expect_span(message(&pair->b, i * THREADS + self), i * THREADS + self);
    }
}

static void threads_post_to_one_qp_and_poll_one_cq(void)
{
    struct shared_qp shared = {.pair = pair_open(default_options())};

    run_threads(write_through_shared_qp, &shared);
    expect_no_completion(shared.pair.a.cq);
}

static void give_own_objects(struct endpoint *endpoint)
{
    endpoint->cq = cq_new(endpoint, NULL);
    endpoint->buffer = region_new(endpoint->pd, endpoint->options.memory, endpoint->buffer.size);
}

static void stream_through_own_objects(void *argument)
{
    struct pair pair = *(const struct pair *)argument;

    for (int round = 0; round < 3; round++) {
        give_own_objects(&pair.a);
        give_own_objects(&pair.b);
        pair = pair_sibling(&pair);
        stream(&pair, 100);
    }
}

static void threads_create_and_use_objects_of_one_context(void)
{
    struct pair pair = pair_open(default_options());

    run_threads(stream_through_own_objects, &pair);
}

static void work_in_own_contexts(void *unused)
{
    struct pair pair = pair_open(default_options());

    (void)unused;
    expect_working(&pair);
}

static void threads_open_and_close_contexts_of_their_own(void)
{
    run_threads(work_in_own_contexts, NULL);
}

#define PING_PONGS 200

static void echo_messages(int socket, void *unused)
{
    struct endpoint self = endpoint_open(peer_options(default_options()));

    (void)unused;
    endpoint_connect_over(&self, socket);
    for (uint64_t id = 0; id < PING_PONGS; id++) {
        post_receive(&self, id, message(&self, id));
        socket_barrier(socket);
        expect_message(&self, id);
        post(&self, id, IBV_WR_SEND_WITH_IMM, message(&self, id), NO_SPAN);
        expect_success(&self, id);
    }
}

static void two_processes_exchange_messages(void)
{
    struct child peer = child_start(echo_messages, NULL);
    struct endpoint self = endpoint_open(default_options());

    endpoint_connect_over(&self, peer.socket);
    for (uint64_t id = 0; id < PING_PONGS; id++) {
        socket_barrier(peer.socket);
        send_message(&self, id);
        expect_success(&self, id);
        span_wipe(message(&self, id));
        post_receive(&self, id, message(&self, id));
        expect_message(&self, id);
    }
    child_join(peer);
}

static void sleep_through_the_traffic(int socket, void *unused)
{
    struct endpoint self = endpoint_open(peer_options(default_options()));

    (void)unused;
    span_fill(span_all(self.buffer), 1);
    endpoint_connect_over(&self, socket);
    socket_barrier(socket);
    expect_span(span_all(self.buffer), 2);
    expect_untouched_around(self.buffer, span_all(self.buffer));
}

static void sleeping_process_can_be_read_and_written(void)
{
    struct child peer = child_start(sleep_through_the_traffic, NULL);
    struct endpoint self = endpoint_open(default_options());
    struct span remote = span_all(endpoint_connect_over(&self, peer.socket));

    post(&self, 1, IBV_WR_RDMA_READ, span_all(self.buffer), remote);
    expect_success(&self, 1);
    expect_span(span_all(self.buffer), 1);
    span_fill(span_all(self.buffer), 2);
    post(&self, 2, IBV_WR_RDMA_WRITE, span_all(self.buffer), remote);
    expect_success(&self, 2);
    socket_barrier(peer.socket);
    child_join(peer);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(rings_wrap_around_many_times),
        TEST(many_qps_share_one_cq),
        TEST(qp_that_waits_for_a_receive_holds_up_no_other),
        TEST(large_writes_cross_in_both_directions),
        TEST(threads_post_to_one_qp_and_poll_one_cq),
        TEST(threads_create_and_use_objects_of_one_context),
        TEST(threads_open_and_close_contexts_of_their_own),
        TEST(two_processes_exchange_messages),
        TEST(sleeping_process_can_be_read_and_written),
    };

    harness_init(argc, argv);
    return !run_over_memory_kinds(tests, ARRAY_SIZE(tests));
}
