/* Rates of running tenants, from the daemon's counters. Errors are as in child.h. */
#pragma once

#include "bench/harness/perftest.h"
#include "tools/common/throughput.h"

#define METER_MAX_RUNS 32

/* The runs that are watched. Every array of results follows their order. */
struct meter {
    struct testbed *testbed;
    struct perftest *runs;
    size_t count;
};

/* The counters of every run at one moment. */
struct meter_reading {
    uint64_t now_ns;
    struct tenant_counters runs[METER_MAX_RUNS];
};

int meter_read(const struct meter *meter, struct meter_reading *reading);

/* Waits until every run has made a request, and a little longer for them to settle. */
int meter_await_traffic(const struct meter *meter);

/* Reads twice, `duration_ns` apart. Fails unless every run lasted that long. */
int meter_measure(const struct meter *meter, uint64_t duration_ns, struct throughput *throughputs);

struct throughput meter_throughput(const struct meter_reading *from, const struct meter_reading *to,
                                   size_t run);
