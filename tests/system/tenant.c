/*
 * system-tenant ROLE [NUMBER]...
 *
 * A tenant on fv0 for the system tests, which holds both ends of its connections. It prints "ready"
 * once it has started its role, and exits with 0 on SIGTERM or when the role is done.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scribble.h"
#include "verbs/fixture/traffic.h"

#define LIFETIME_SECONDS 240
#define MAX_QPS 16
#define FLOOD_DEPTH 8192
#define ORPHANED_REQUESTS 8

static volatile sig_atomic_t is_ending;
static uint64_t numbers[2];

static void note_ending(int signal_number)
{
    (void)signal_number;
    is_ending = true;
}

static void say_ready(void)
{
    assert_int_equal(write(STDOUT_FILENO, "ready\n", 6), 6);
}

static void check_rounds(size_t size, uint64_t rounds)
{
    struct options options = default_options();

    options.buffer_size = size;

    struct pair pair = pair_open(options);

    say_ready();
    for (uint64_t i = 0; (rounds == 0 || i < rounds) && !is_ending; i++)
        expect_working(&pair);
}

/* checked [ROUNDS]: SENDs, WRITEs and READs, checked byte for byte. */
static void checked(void)
{
    check_rounds(64 * KIB, numbers[0]);
}

/* small ROUNDS: like `checked`, with one page, the smallest region that the library moves. */
static void small(void)
{
    check_rounds(page_size(), numbers[0]);
}

/* hold: has a connection, and sends nothing. */
static void hold(void)
{
    pair_open(default_options());
    say_ready();
    while (!is_ending)
        sleep(1);
}

static void post_write(const struct pair *pairs, uint64_t index)
{
    const struct pair *pair = &pairs[index];

    post(&pair->a, index, IBV_WR_RDMA_WRITE, span_all(pair->a.buffer), span_all(pair->b.buffer));
}

/* Opens connections that share a CQ, and fills each with WRITEs whose id is its index. */
static void fill_queues(struct pair *pairs, size_t count, size_t size, uint32_t depth)
{
    struct options options = default_options();

    assert_in_range(count, 1, MAX_QPS);
    options.buffer_size = size;
    options.queue_depth = depth;
    options.cq_depth = (int)(count * depth);
    pairs[0] = pair_open(options);
    for (size_t i = 1; i < count; i++)
        pairs[i] = pair_sibling(&pairs[0]);
    for (uint32_t filled = 0; filled < depth; filled++) {
        for (size_t i = 0; i < count; i++)
            post_write(pairs, i);
    }
}

/*
 * flood QPS SIZE: keeps its send queues full of WRITEs. The queues are so deep that the process
 * seldom needs a core.
 */
static void flood(void)
{
    struct pair pairs[MAX_QPS];
    struct ibv_wc completion;

    fill_queues(pairs, numbers[0], numbers[1], FLOOD_DEPTH);
    say_ready();
    while (!is_ending) {
        if (ibv_poll_cq(pairs[0].a.cq, 1, &completion) == 0) {
            clock_sleep(MILLISECOND);
            continue;
        }
        expect_status(completion, IBV_WC_SUCCESS);
        post_write(pairs, completion.wr_id);
    }
}

/*
 * scribble SEED: overwrites the memory that it shares with the engine, while requests wait there.
 */
static void scribble(void)
{
    struct pair pairs[MAX_QPS];

    fill_queues(pairs, MAX_QPS, 64 * KIB, 128);

    struct shared_memory shared = shared_memory_find();

    say_ready();
    scribble_over(&shared, numbers[0]);
    _exit(EXIT_SUCCESS);
}

static void expect_fatal_event(struct ibv_context *context)
{
    struct ibv_async_event event;

    do {
        assert_return_code(ibv_get_async_event(context, &event), errno);
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

/* New work still raises an event, and a wait that nothing could end fails. */
static void expect_events_without_daemon(const struct endpoint *endpoint)
{
    struct ibv_cq *cq;
    void *cq_context;

    assert_int_equal(ibv_req_notify_cq(endpoint->cq, 0), 0);
    post_receive(endpoint, 1, NO_SPAN);
    await_event(endpoint);
    expect_completion(endpoint, 1, IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(ibv_req_notify_cq(endpoint->cq, 0), 0);
    assert_int_equal(ibv_get_cq_event(endpoint->channel, &cq, &cq_context), -1);
    assert_int_equal(errno, EIO);
}

/* The SENDs find no receive, and the receives no SEND, so only the daemon's death ends them. */
static void outlive_daemon(int socket, void *with_channel)
{
    struct options options = default_options();

    (void)socket;
    options.with_channel = *(bool *)with_channel;

    struct pair pair = pair_open(options);
    struct pair unused = pair_sibling(&pair);

    for (uint64_t id = 0; id < ORPHANED_REQUESTS; id++) {
        post(&pair.a, id, IBV_WR_SEND, span_all(pair.a.buffer), NO_SPAN);
        post_receive(&unused.b, id, span_all(pair.b.buffer));
    }
    if (options.with_channel) {
        struct ibv_cq *cq;
        void *cq_context;

        assert_int_equal(ibv_req_notify_cq(pair.b.cq, 0), 0);
        say_ready();
        assert_return_code(ibv_get_cq_event(pair.b.channel, &cq, &cq_context), errno);
        assert_ptr_equal(cq, pair.b.cq);
        ibv_ack_cq_events(cq, 1);
    } else {
        say_ready();
    }
    for (uint64_t id = 0; id < ORPHANED_REQUESTS; id++) {
        expect_completion(&pair.a, id, IBV_WC_WR_FLUSH_ERR);
        expect_completion(&unused.b, id, IBV_WC_WR_FLUSH_ERR);
    }
    expect_no_completion(pair.a.cq);
    expect_fatal_event(pair.a.context);
    expect_fatal_event(pair.b.context);
    assert_null(ibv_alloc_pd(pair.a.context));
    if (options.with_channel)
        expect_events_without_daemon(&unused.b);
}

/* The child destroys its objects as it ends, and each of those calls must succeed. */
static void orphan_polling(void)
{
    child_join(child_start(outlive_daemon, &(bool){false}));
}

static void orphan_blocked(void)
{
    child_join(child_start(outlive_daemon, &(bool){true}));
}

int main(int argc, char **argv)
{
    const struct test roles[] = {
        {"checked", checked},
        {"small", small},
        {"hold", hold},
        {"flood", flood},
        {"scribble", scribble},
        {"orphan-polling", orphan_polling},
        {"orphan-blocked", orphan_blocked},
    };

    for (int i = 2; i < argc && i < 2 + (int)ARRAY_SIZE(numbers); i++)
        numbers[i - 2] = strtoull(argv[i], NULL, 10);
    alarm(LIFETIME_SECONDS);
    signal(SIGTERM, note_ending);
    /* Outside a test, cmocka would otherwise fail without a message. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    harness_init(2, (char *[]){argv[0], "fv0"});
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(roles); i++) {
        if (strcmp(argv[1], roles[i].name) == 0) {
            roles[i].run();
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "usage: %s ROLE [NUMBER]...\n", argv[0]);
    return EXIT_FAILURE;
}
