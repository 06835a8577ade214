/* The one list of what is counted for each tenant on each port. Names are public JSON keys. */
#pragma once

#include <stdint.h>

#define TENANT_COUNTERS(X)                                                                     \
    X(requests, "Send-queue requests executed")                                                \
    X(request_bytes, "Payload of those requests, READs included")                              \
    X(target_bytes, "Payload of peers' requests that this tenant's QPs answered")              \
    X(staged_bytes, "Bytes that the tenant's own threads copied to or from the bounce buffer") \
    X(service_ns, "Time charged by the fair queue: the larger of engine time and wire time")   \
    X(error_completions, "Completions with an error status, flushes included")                 \
    X(rnr_waits, "Times that a request found no receive posted at its peer")                   \
    X(timeouts, "Times that a request got no answer")                                          \
    X(split_requests, "Requests that the gate cut into chunks")                                \
    X(wait_requests, "WAIT requests that the gate added")                                      \
    X(paused_qps, "Times that the gate paused a QP")

struct tenant_counters {
#define X(name, help) uint64_t name;
    TENANT_COUNTERS(X)
#undef X
};
