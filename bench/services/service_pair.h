/*
 * A server and its client, each this program again as a tenant of a testbed. The parent hands both
 * the same script on their input. Errors are as in child.h.
 */
#pragma once

#include "base/histogram.h"
#include "bench/harness/scenario.h"

enum service_kind {
    SERVICE_RAW_ECHO,
    SERVICE_TCP_ECHO,
    SERVICE_RPC,
    SERVICE_RMA, /* A request of some bytes is a write, and a response a read. */
    SERVICE_COUNT,
};

struct service_test {
    enum service_kind kind;
    uint32_t request_bytes, response_bytes;
    uint32_t depth;   /* Requests in flight. With one, each is timed. */
    uint32_t clients; /* Sessions, or holders of keys. */
    uint32_t flags;   /* For the library. */
    double loss;      /* Of the client's packets, each way. */
    uint32_t rekeys_per_s;
    bool is_beside_bulk;

    bool is_server;
    uint64_t server_port; /* What the server has announced: a port, or a QP's number. */
};

struct service_result {
    double per_s, median_ns, p99_ns;
    double server_bytes; /* Resident. */
};

int service_pair_run(const struct testbed *testbed, struct service_test test,
                     struct service_result *result);

/* For a struct scenario. */
#define SERVICE_TEST(...)                  \
    .detail = &(const struct service_test) \
    {                                      \
        __VA_ARGS__                        \
    }

static inline struct service_test service_test_of(const struct trial *trial)
{
    return *(const struct service_test *)trial->scenario->detail;
}

/* Runs the script, and finds its requests a second, or the bits of their larger message. */
int service_pair_measure_rate(struct trial *trial, struct service_test test,
                              enum quantity quantity);
int service_pair_measure_bandwidth(struct trial *trial, struct service_test test,
                                   enum quantity quantity);

/* The rest is for the ends. This is their main(). */
int service_pair_main(void);

struct client_run;

/* Each returns 0, or a negative errno with the cause. A server announces itself, and never returns
 * 0. */
struct service_ops {
    int (*run_server)(const struct service_test *test, struct reason *reason);
    int (*run_client)(const struct service_test *test, struct client_run *run,
                      struct reason *reason);
};

extern const struct service_ops raw_echo_ops, tcp_echo_ops, rpc_ops, rma_ops;

void service_pair_announce(uint64_t server_port);

/* A client's count and times, after its warm-up. */
struct client_run {
    uint64_t done;
    struct histogram times;
    uint64_t start_ns, now_ns;
    bool is_warm;
};

/* Reads the clock, and says whether to go on. The first call starts the lap. */
bool client_run_continues(struct client_run *run);

/* The same for a client with one request in flight, which has just been answered. */
bool client_run_record_response(struct client_run *run);
