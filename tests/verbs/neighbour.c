/*
 * verbs-neighbour DEVICE
 *
 * A latency tenant that sends a small WRITE ten times a second. Its presence makes the gate shape
 * other tenants. It prints "ready" after its first request, and exits at the end of its input.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixture/traffic.h"

#define LIFETIME_SECONDS 1200
#define GAP_MS 100
#define MESSAGE_SIZE 16

static bool input_ends_within(int timeout_ms)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    char byte;

    return poll(&input, 1, timeout_ms) > 0 && read(STDIN_FILENO, &byte, 1) <= 0;
}

static void send_heartbeat(const struct pair *pair)
{
    expect_delivery(pair, IBV_WR_RDMA_WRITE, span_of(pair->a.buffer, 0, MESSAGE_SIZE),
                    span_of(pair->b.buffer, 0, MESSAGE_SIZE));
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s DEVICE\n", argv[0]);
        return EXIT_FAILURE;
    }
    alarm(LIFETIME_SECONDS);
    harness_init_for(argv[1]);

    struct pair pair = pair_open(default_options());

    send_heartbeat(&pair);
    puts("ready");
    fflush(stdout);
    while (!input_ends_within(GAP_MS))
        send_heartbeat(&pair);
    return EXIT_SUCCESS;
}
