/*
 * Runs stock `ucx_perftest` pairs, which are the baselines for fv0's speed. A function that fails
 * has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/testbed.h"

#define UCX_SHARED_MEMORY "posix,sysv,cma,self"
#define UCX_LOOPBACK_TCP "tcp"
/* rc_verbs sets its connections up over ud_verbs. */
#define UCX_VERBS "rc_verbs,ud_verbs"

struct ucx_test {
    const char *name; /* Such as "tag_lat". */
    const char *transports;
    uint32_t size_bytes;
    uint32_t iterations; /* A warm-up of a tenth as many comes first. */
};

struct ucx_figures {
    double median_ns; /* Half a round trip, in a latency test. */
    double messages_per_s;
};

/* Fails unless UCX is installed and each end can have a core. */
int ucx_require(void);

/*
 * Runs each end as a tenant of the testbed. With a NULL testbed, each end runs without fv0, pinned
 * to a core of its own.
 */
int ucx_run(const struct ucx_test *test, const struct testbed *testbed,
            struct ucx_figures *figures);
