/* Computes a tenant's rates from two snapshots of its counters. */
#pragma once

#include "abi/counters.h"
#include "base/clock.h"

struct throughput {
    double rate_bps; /* The payload of the tenant's own requests. */
    double messages_per_s;
};

static inline struct throughput throughput_between(const struct tenant_counters *before,
                                                   const struct tenant_counters *after,
                                                   uint64_t interval_ns)
{
    double seconds = (double)interval_ns / SECOND;

    return (struct throughput){
        .rate_bps = 8 * (double)(after->request_bytes - before->request_bytes) / seconds,
        .messages_per_s = (double)(after->requests - before->requests) / seconds,
    };
}
