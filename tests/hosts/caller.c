/*
 * hosts-caller no-answer
 * hosts-caller outlive THIRD_FOLDER
 *
 * Sends requests to a far side that does not answer, and expects the retries to run out. With
 * `no-answer` the far side never answers. With `outlive` it disappears some time after this program
 * prints "ready", and traffic to a third host must continue meanwhile.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verbs/fixture/traffic.h"

#define LIFETIME_SECONDS 120
#define DOOMED_QPS 4

static uint64_t retry_budget_ns(const struct options *options)
{
    return (options->retry_count + 1) * (UINT64_C(4096) << options->timeout);
}

static void expect_no_answer(void)
{
    struct options options = default_options();

    options.timeout = 12; /* 17 ms */

    struct pair pair = pair_open(options);

    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer));
    expect_completion(&pair.a, 1, IBV_WC_RETRY_EXC_ERR);
    expect_untouched(pair.b.buffer);
}

/* A connection from the same context as `near`, with a CQ and a buffer of its own. */
static struct pair connect_to_third(struct endpoint near, const char *folder)
{
    near.options = default_options();
    near.cq = cq_new(&near, NULL);
    near.buffer = region_new(near.pd, MEMORY_ALIGNED, near.options.buffer_size);
    setenv("TEST_FAR_DIR", folder, 1);
    harness_init_for("fv0");

    struct pair pair = {endpoint_sibling(&near), endpoint_open_at(SIDE_FAR, near.options)};

    pair_connect(&pair);
    return pair;
}

struct call {
    struct pair pair;
    uint64_t posted_ns;
    uint64_t rounds_before; /* Rounds of traffic with the third host before the post. */
};

static void post_call(struct call *calls, uint64_t index, uint64_t rounds)
{
    struct call *call = &calls[index];

    call->posted_ns = clock_now_ns();
    call->rounds_before = rounds;
    /* This call makes the engine update its cached time, which is then later than posted_ns. */
    assert_int_equal(qp_state(call->pair.a.qp), IBV_QPS_RTS);
    post(&call->pair.a, index, index % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
         span_all(call->pair.a.buffer), span_all(call->pair.b.buffer));
}

static void outlive(const char *third_folder)
{
    struct options options = default_options();
    struct call calls[DOOMED_QPS];

    options.buffer_size = MIB;
    options.timeout = 16; /* 268 ms */

    struct pair first = pair_open(options);
    struct pair third = connect_to_third(first.a, third_folder);

    for (uint64_t i = 0; i < DOOMED_QPS; i++) {
        calls[i].pair = pair_sibling(&first);
        post_call(calls, i, 0);
        expect_success(&calls[i].pair.a, i);
    }
    for (uint64_t i = 0; i < DOOMED_QPS; i++)
        post_call(calls, i, 0);
    puts("ready");
    for (uint64_t failed = 0, rounds = 1; failed < DOOMED_QPS; rounds++) {
        struct ibv_wc completion;

        expect_working(&third);
        if (ibv_poll_cq(first.a.cq, 1, &completion) == 0)
            continue;
        if (completion.status == IBV_WC_SUCCESS) {
            post_call(calls, completion.wr_id, rounds);
            continue;
        }

        const struct call *call = &calls[completion.wr_id];
        expect_status(completion, IBV_WC_RETRY_EXC_ERR);
        assert_in_range(clock_now_ns() - call->posted_ns, retry_budget_ns(&options), PATIENCE_NS);
        assert_in_range(rounds - call->rounds_before, DOOMED_QPS + 2, UINT64_MAX);
        failed++;
    }
}

int main(int argc, char **argv)
{
    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    harness_init_for("fv0");
    if (argc == 2 && strcmp(argv[1], "no-answer") == 0) {
        expect_no_answer();
    } else if (argc == 3 && strcmp(argv[1], "outlive") == 0) {
        outlive(argv[2]);
    } else {
        fprintf(stderr, "usage: %s no-answer | outlive THIRD_FOLDER\n", argv[0]);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
