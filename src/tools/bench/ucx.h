/* Stock `ucx_perftest` pairs: the peer that fv0 is compared with. Errors are as in child.h. */
#pragma once

#include <stdint.h>

#define UCX_SHARED_MEMORY "posix,sysv,cma,self"
#define UCX_LOOPBACK_TCP "tcp"

struct ucx_test {
    const char *name; /* Such as "tag_lat". */
    const char *transports;
    uint32_t size_bytes;
    uint32_t iterations; /* A tenth as many go before them, to warm up. */
};

struct ucx_figures {
    double median_ns; /* Half a round trip, in a latency test. */
    double messages_per_s;
};

/* Fails unless UCX is installed and each end can have a core. */
int ucx_require(void);

/* Runs the test with each end pinned to a core of its own. */
int ucx_run(const struct ucx_test *test, struct ucx_figures *figures);
