/*
 * The experiments of `fairverbs bench sharing`. Each tenant is one run of the load generator, in an
 * account of its own. A scenario's `detail` is a struct tenant_mix. Each experiment stores the
 * quantities that its comment names, and returns 0 or a negative errno.
 */
#pragma once

#include "bench/harness/scenario.h"

struct tenant_mix {
    /* Options of `fairverbs bench load`, for the first tenant and for its rival. */
    const char *loads[ROLE_COUNT];
    /* Options of `fairverbs run` that both tenants get while they run together, or NULL. */
    const char *terms;
};

/* Runs the first tenant alone. Measures BANDWIDTH and MESSAGE_RATE. */
int tenants_run_alone(struct trial *trial);

/*
 * Runs each tenant alone, and then both together. Measures the first tenant's BANDWIDTH,
 * MESSAGE_RATE, MEDIAN, P99 and CLIENT_CPU, and RIVAL_BANDWIDTH, RIVAL_MESSAGE_RATE and
 * RIVAL_MEDIAN. All but the CPU use are also measured _ALONE.
 */
int tenants_run_pair(struct trial *trial);

/*
 * Runs MANY_TENANTS copies of the first tenant. Measures TOTAL_BANDWIDTH, MEAN_BANDWIDTH, and the
 * slowest copy's BANDWIDTH.
 */
int tenants_run_many(struct trial *trial);
