/* Stock `ucx_perftest` pairs: the peer that fv0 is compared with. Errors are as in child.h. */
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
    uint32_t iterations; /* A tenth as many go before them, to warm up. */
};

struct ucx_figures {
    double median_ns; /* Half a round trip, in a latency test. */
    double messages_per_s;
};

/* Fails unless UCX is installed and each end can have a core. */
int ucx_require(void);

/* Runs each end as a tenant of the testbed or, if that is NULL, pinned to a core of its own. */
int ucx_run(const struct ucx_test *test, const struct testbed *testbed,
            struct ucx_figures *figures);
