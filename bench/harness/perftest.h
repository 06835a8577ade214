/* Stock perftest pairs, each end under `fairverbs run`. Errors are as in child.h. */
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
    bool is_one_tenant; /* Otherwise each end is a tenant, and neither is ever alone. */
    enum load_class server_class;
    uint32_t weight;
    uint64_t max_rate_bps;
    bool has_no_waits;
    bool is_staged; /* Neither end lets the engine map its memory. */

    /* One of these bounds the run. */
    uint32_t iterations;
    uint32_t duration_s;
};

/* Zeroed memory is a run that was never started. */
struct perftest {
    struct pair pair;
    char tenant[LIMIT_NAME_SIZE]; /* The client's, which makes the requests. */
};

struct perftest_latency {
    double median_ns, p99_ns; /* Half a round trip, except for READ. */
};

int perftest_require(const struct workload *workload);

/* Call pair_stop() even if it fails. */
int perftest_start(struct perftest *run, const struct testbed *testbed,
                   const struct workload *workload);

/* The client's counters in `status`. They are zero before it opens the device and after it ends. */
struct tenant_counters perftest_counters(const struct perftest *run, const struct status *status);

/*
 * Each waits for the run to end and reads the client's report. perftest times its clock against
 * the kernel's, and prints nonsense if it is preempted at the wrong moment. These then return
 * -EAGAIN, having said so, and the run is worth repeating.
 */
int perftest_finish_bandwidth(struct perftest *run, double *messages_per_s);
int perftest_finish_latency(struct perftest *run, struct perftest_latency *latency);
