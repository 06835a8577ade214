/* networks-probe SCENARIO: what a program meets between its near and its far side. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verbs/fixture/datagram.h"

#define LIFETIME_SECONDS 120
#define SHORT_TIMEOUT 12 /* 17 ms */
#define LANDING_NS (100 * MILLISECOND)

static void expect_no_datagram(void)
{
    struct pair pair = pair_open(datagram_options());

    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    send_to(&pair.a, 1, DATAGRAM_SIZE, destination_of(&pair.a, &pair.b));
    clock_sleep(LANDING_NS);
    expect_no_completion(pair.b.cq);
}

/* Each side knows the other's address, QP number and key. */
static void expect_no_way(void)
{
    struct options options = default_options();

    options.timeout = SHORT_TIMEOUT;

    struct pair pair = pair_open(options);
    span_fill(span_all(pair.a.buffer), 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, span_all(pair.a.buffer), span_all(pair.b.buffer));
    expect_completion(&pair.a, 1, IBV_WC_RETRY_EXC_ERR);
    expect_untouched(pair.b.buffer);
    expect_no_datagram();
}

static void expect_all_to_work(void)
{
    struct pair pair = pair_open(default_options()), datagrams = pair_open(datagram_options());
    struct pair reversed = pair_reversed(&pair);

    expect_working(&pair);
    expect_working(&reversed);
    post_receive(&datagrams.b, 0, datagram_slot(&datagrams.b, 0));
    send_to(&datagrams.a, 1, DATAGRAM_SIZE, destination_of(&datagrams.a, &datagrams.b));
    expect_datagram(&datagrams.b, 0, 1);
}

/* The near side may read, and not write. The far side may. */
static void expect_read_only(void)
{
    struct pair pair = pair_open(default_options()), reversed = pair_reversed(&pair);
    struct span near = span_all(pair.a.buffer), far = span_all(pair.b.buffer);

    expect_delivery(&pair, IBV_WR_RDMA_READ, near, far);
    expect_delivery(&reversed, IBV_WR_RDMA_WRITE, far, near);
    span_fill(near, 1);
    post(&pair.a, 1, IBV_WR_RDMA_WRITE, near, far);
    expect_completion(&pair.a, 1, IBV_WC_REM_ACCESS_ERR);
    expect_untouched(pair.b.buffer);
}

/* It posts nothing after "ready", so only the change can break its QP. */
static void expect_to_be_broken(void)
{
    struct pair pair = pair_open(default_options());

    expect_working(&pair);
    post_receive(&pair.a, 7, span_all(pair.a.buffer));
    puts("ready");
    expect_async_event(pair.a.context, IBV_EVENT_QP_FATAL, pair.a.qp);
    expect_completion(&pair.a, 7, IBV_WC_WR_FLUSH_ERR);
}

/* Word of a new member takes a moment to reach the sender's host. */
static void expect_multicast(void)
{
    struct pair pair = pair_open(datagram_options());
    union ibv_gid group = {.raw = {[10] = 0xff, 0xff, 239, 1, 2, 3}};
    struct destination to = destination_by(&pair.a, path_to(group, 1), MULTICAST_QPN);
    struct ibv_wc completion;

    post_receive(&pair.b, 0, datagram_slot(&pair.b, 0));
    assert_int_equal(ibv_attach_mcast(pair.b.qp, &group, 0), 0);
    for (uint64_t start_ns = clock_now_ns(); !ibv_poll_cq(pair.b.cq, 1, &completion);) {
        send_to(&pair.a, 1, DATAGRAM_SIZE, to);
        keep_waiting(start_ns, "a datagram for the group");
    }
    expect_status(completion, IBV_WC_SUCCESS);
    assert_int_equal(completion.byte_len, DATAGRAM_ROOM);
    assert_int_equal(ibv_detach_mcast(pair.b.qp, &group, 0), 0);
}

int main(int argc, char **argv)
{
    const struct test scenarios[] = {
        {"works", expect_all_to_work},   {"no-way", expect_no_way},
        {"read-only", expect_read_only}, {"no-datagram", expect_no_datagram},
        {"broken", expect_to_be_broken}, {"multicast", expect_multicast},
    };

    alarm(LIFETIME_SECONDS);
    setlinebuf(stdout);
    harness_init_for("fv0");
    for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0)
            return !harness_run(&scenarios[i], 1, NULL);
    }
    fprintf(stderr, "usage: %s SCENARIO\n", argv[0]);
    return EXIT_FAILURE;
}
