/* Threads of one context that each have their own QP and CQ. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fixture/traffic.h"

/* If the threads shared a lock, a thread would be stopped inside that lock about every other time.
 */
#define STOPS_IN_A_ROW 40
#define STOP_LIMIT_NS (500 * MILLISECOND)

struct writer {
    struct pair pair;
    pthread_t thread;
    _Atomic uint64_t writes;
    atomic_bool is_ending;
};

/* The signal handler writes to its end when it has begun, and returns once it can read. */
static int handler_socket;

static struct pair pair_with_own_cq(struct pair pair)
{
    pair.a.cq = cq_new(&pair.a, NULL);
    return pair_sibling(&pair);
}

/* This thread never yields outside the verbs, so a signal is likely to arrive inside a verb. */
static void write_until_the_end(void *argument)
{
    struct writer *writer = argument;
    const struct pair *pair = &writer->pair;
    struct ibv_wc completion;

    while (!writer->is_ending) {
        post(&pair->a, 1, IBV_WR_RDMA_WRITE, span_of(pair->a.buffer, 0, 8),
             span_of(pair->b.buffer, 0, 8));
        while (ibv_poll_cq(pair->a.cq, 1, &completion) == 0)
            continue;
        expect_status(completion, IBV_WC_SUCCESS);
        writer->writes++;
    }
}

static void stop_here(int signal)
{
    char byte = (char)signal;

    if (write(handler_socket, &byte, 1) != 1 || read(handler_socket, &byte, 1) != 1)
        abort();
}

static bool keeps_writing(const struct writer *writer)
{
    uint64_t goal = writer->writes + 2, start_ns = clock_now_ns();

    while (writer->writes < goal && clock_now_ns() - start_ns < STOP_LIMIT_NS)
        clock_sleep(100 * MICROSECOND);
    return writer->writes >= goal;
}

/* Threads may share a lock for their first few posts, so an early failure only starts a new count.
 */
static void thread_that_is_stopped_inside_a_verb_blocks_no_other(void)
{
    /* fv0's polls then stay in user space, as a real device's do. */
    setenv("FAIRVERBS_WAIT", "spin", 1);

    struct pair first = pair_open(default_options());
    struct writer writers[] = {{.pair = pair_with_own_cq(first)},
                               {.pair = pair_with_own_cq(first)}};
    uint64_t start_ns = clock_now_ns();
    int sockets[2];
    char byte;

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    handler_socket = sockets[1];
    signal(SIGUSR1, stop_here);
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
        writers[i].thread = thread_start(write_until_the_end, &writers[i]);
    for (unsigned in_a_row = 0; in_a_row < STOPS_IN_A_ROW;) {
        pthread_kill(writers[in_a_row % 2].thread, SIGUSR1);
        socket_receive(sockets[0], &byte, 1);
        in_a_row = keeps_writing(&writers[(in_a_row + 1) % 2]) ? in_a_row + 1 : 0;
        socket_send(sockets[0], &byte, 1);
        keep_waiting(start_ns, "the threads to stop blocking each other");
    }
    for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
        writers[i].is_ending = true;
        thread_join(writers[i].thread);
    }
}

#define DEPTH 8
#define WRITE_SIZE (64 * KIB)

struct relay {
    struct pair pair;
    uint64_t next_id, end_id;
};

static struct span slot_of(const struct endpoint *endpoint, uint64_t id)
{
    return span_of(endpoint->buffer, id % DEPTH * WRITE_SIZE, WRITE_SIZE);
}

static void expect_write(const struct pair *pair, uint64_t id)
{
    expect_success(&pair->a, id);
    expect_span(slot_of(&pair->b, id), id);
}

/* Leaves DEPTH WRITEs outstanding. */
static void continue_stream(void *argument)
{
    struct relay *relay = argument;
    const struct pair *pair = &relay->pair;

    for (uint64_t id = relay->next_id; id < relay->end_id; id = ++relay->next_id) {
        if (id >= DEPTH)
            expect_write(pair, id - DEPTH);
        span_fill(slot_of(&pair->a, id), id);
        post(&pair->a, id, IBV_WR_RDMA_WRITE, slot_of(&pair->a, id), slot_of(&pair->b, id));
    }
}

static void stream_survives_being_handed_between_threads(void)
{
    struct options options = default_options();

    options.buffer_size = DEPTH * WRITE_SIZE;

    struct pair kept = pair_open(options);
    struct relay relay = {.pair = pair_with_own_cq(kept)};
    expect_working(&kept);
    for (uint64_t length = 40; length <= 160; length *= 2) {
        relay.end_id += length;
        thread_join(thread_start(continue_stream, &relay));
        relay.end_id += length;
        continue_stream(&relay);
    }
    for (uint64_t id = relay.end_id - DEPTH; id < relay.end_id; id++)
        expect_write(&relay.pair, id);
    expect_no_completion(relay.pair.a.cq);
    expect_working(&kept);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(thread_that_is_stopped_inside_a_verb_blocks_no_other),
        TEST(stream_survives_being_handed_between_threads),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
