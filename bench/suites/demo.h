/* The measurements of `fairverbs demo`. */
#pragma once

#include "bench/harness/scenario.h"
#include "bench/suites/workloads.h"

#define DEMO_MANY_QPS 16

enum demo_step {
    /* experiment_latency_beside_load() */
    DEMO_LATENCY_OFF,
    DEMO_LATENCY_ON,
    /* experiment_share(), in which the load has one QP and its rival has many. */
    DEMO_QPS_OFF,
    DEMO_QPS_ON,
    DEMO_STEPS,
};

/* Shows its progress on stderr. Returns 0, or a negative errno after logging the cause. */
int demo_run(struct results results[DEMO_STEPS]);
