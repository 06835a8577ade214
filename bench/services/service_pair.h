/*
 * Runs a server and a client of the RPC or RMA library, or of an echo. Each end is a tenant of a
 * testbed, and is this program again, as `fairverbs bench end`. The parent sends each end a struct
 * service_test on its stdin, and reads lines from its stdout. An end runs the test in its main
 * thread, while a second thread exits the process when stdin closes.
 *
 * In the parent, a function that fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "base/histogram.h"
#include "bench/harness/scenario.h"

enum service_kind {
    SERVICE_RAW_ECHO,
    SERVICE_TCP_ECHO,
    SERVICE_RPC,
    SERVICE_RMA, /* With `request_bytes` the operation is a write, and otherwise a read. */
    SERVICE_COUNT,
};

struct service_test {
    enum service_kind kind;
    uint32_t request_bytes, response_bytes;
    uint32_t depth;   /* Requests in flight. At a depth of one, each request is timed. */
    uint32_t clients; /* The number of RPC sessions, or of RMA clients with keys of their own. */
    uint32_t flags;   /* The `flags` of struct fv_rpc_options. */
    double loss; /* The probability of losing each of the client's packets, in either direction. */
    uint32_t rekeys_per_s;
    bool is_beside_bulk;

    /* The functions that run a test set the rest. */
    bool is_slice; /* The run is one of the short runs of a comparison. */
    bool is_server;
    uint64_t server_port; /* What the server has announced: a port, or for raw UD a QP number. */
};

struct service_result {
    double per_s, median_ns, p99_ns;
    double server_bytes; /* The server's resident memory. */
};

int service_pair_run(const struct testbed *testbed, struct service_test test,
                     struct service_result *result);

/* Initializes the `detail` of a struct scenario. */
#define SERVICE_TEST(...)                  \
    .detail = &(const struct service_test) \
    {                                      \
        __VA_ARGS__                        \
    }

static inline struct service_test service_test_of(const struct trial *trial)
{
    return *(const struct service_test *)trial->scenario->detail;
}

/*
 * Each runs the test, and stores requests a second or bits a second as `quantity`. The bandwidth
 * counts the larger of the request and the response.
 */
int service_pair_measure_rate(struct trial *trial, struct service_test test,
                              enum quantity quantity);
int service_pair_measure_bandwidth(struct trial *trial, struct service_test test,
                                   enum quantity quantity);

/*
 * Measures two tests, and stores each result as service_pair_measure_rate() does, or for messages
 * of several packets as service_pair_measure_bandwidth() does. The tests alternate in short runs,
 * so that a change in the machine's speed affects both alike.
 */
int service_pair_compare(struct trial *trial, struct service_test test, enum quantity quantity,
                         struct service_test baseline, enum quantity baseline_quantity);

/* The rest is for the two ends. This is their main(), and returns the exit status. */
int service_pair_main(void);

struct client_run;

/*
 * Each returns 0, or a negative errno with the cause. A server calls service_pair_announce() once
 * it is ready, and returns only if it fails.
 */
struct service_ops {
    int (*run_server)(const struct service_test *test, struct reason *reason);
    int (*run_client)(const struct service_test *test, struct client_run *run,
                      struct reason *reason);
};

extern const struct service_ops raw_echo_ops, tcp_echo_ops, rpc_ops, rma_ops;

void service_pair_announce(uint64_t server_port);

/* A client's measurement. It starts again from zero when the warm-up ends. */
struct client_run {
    uint64_t done; /* Completed requests. */
    struct histogram times;
    uint64_t start_ns, now_ns;
    bool is_warm, is_slice;
};

/* Reads the clock, and returns whether to continue. The first call starts the warm-up. */
bool client_run_continues(struct client_run *run);

/*
 * For a client with one request in flight: records a response and its latency, and returns whether
 * to continue.
 */
bool client_run_record_response(struct client_run *run);
