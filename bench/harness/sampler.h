/*
 * Measures the rates of running perftest pairs from the daemon's counters, since perftest reports
 * only at its end. A function that fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/perftest.h"
#include "tools/common/throughput.h"

#define SAMPLER_MAX_RUNS 32

/* The runs to sample. Every array of results is in the same order. */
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

/* Waits until every run has made a request, and then a little longer for the rates to settle. */
int sampler_await_traffic(const struct counter_sampler *sampler);

/* Takes two readings `duration_ns` apart. Fails if any run has ended by the second. */
int sampler_measure(const struct counter_sampler *sampler, uint64_t duration_ns,
                    struct throughput *throughputs);

struct throughput sampler_throughput(const struct counter_reading *from,
                                     const struct counter_reading *to, size_t run);
