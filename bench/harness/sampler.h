/* Rates of running tenants, from the daemon's counters. Errors are as in child.h. */
#pragma once

#include "bench/harness/perftest.h"
#include "tools/common/throughput.h"

#define SAMPLER_MAX_RUNS 32

/* The runs that are watched. Every array of results follows their order. */
struct counter_sampler {
    struct testbed *testbed;
    struct perftest *runs;
    size_t count;
};

/* The counters of every run at one moment. */
struct counter_reading {
    uint64_t now_ns;
    struct tenant_counters runs[SAMPLER_MAX_RUNS];
};

int sampler_read(const struct counter_sampler *sampler, struct counter_reading *reading);

/* Waits until every run has made a request, and a little longer for them to settle. */
int sampler_await_traffic(const struct counter_sampler *sampler);

/* Reads twice, `duration_ns` apart. Fails unless every run lasted that long. */
int sampler_measure(const struct counter_sampler *sampler, uint64_t duration_ns,
                    struct throughput *throughputs);

struct throughput sampler_throughput(const struct counter_reading *from,
                                     const struct counter_reading *to, size_t run);
