/*
 * Runs stock perftest pairs, each end under `fairverbs run`. A function that fails has logged the
 * cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/pair.h"
#include "bench/harness/testbed.h"

/* One perftest command line. Fields that are zero leave the defaults. */
struct workload {
    const char *program;   /* Such as "ib_write_bw". */
    const char *transport; /* Such as "UD". */
    uint32_t size_bytes;
    uint32_t qps;
    uint32_t list_length;
    bool uses_events;

    /* For `fairverbs run`. */
    /* Both ends are one tenant. Otherwise they are two, and neither is ever alone on the port. */
    bool is_one_tenant;
    enum load_class server_class;
    uint32_t weight;
    uint64_t max_rate_bps;
    bool has_no_waits; /* `preempt` splits messages, but puts no WAITs between the chunks. */
    bool is_staged;    /* Both ends use the staged memory path. */

    /* One of these bounds the run. */
    uint32_t iterations;
    uint32_t duration_s;
};

/* Zeroed memory is a run that was never started. */
struct perftest {
    struct pair pair;
    char tenant[LIMIT_NAME_SIZE]; /* The client's tenant, which makes the requests. */
};

struct perftest_latency {
    double median_ns, p99_ns; /* Half a round trip, except for READ. */
};

/* Fails if the workload's program is not installed. */
int perftest_require(const struct workload *workload);

/* Call pair_stop() even if it fails. */
int perftest_start(struct perftest *run, const struct testbed *testbed,
                   const struct workload *workload);

/*
 * Each waits for the run to end, and reads the client's report. perftest calibrates its cycle
 * counter against the kernel's clock, and prints nonsense if it is preempted during that. These
 * functions then return -EAGAIN, and the caller should repeat the run.
 */
int perftest_finish_bandwidth(struct perftest *run, double *messages_per_s);
int perftest_finish_latency(struct perftest *run, struct perftest_latency *latency);
