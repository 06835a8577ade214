/*
 * Experiments on fv0. A scenario is data: which experiment, on what port, with which workloads.
 * Each run of one has a fresh daemon. Errors are as in child.h.
 */
#pragma once

#include "bench/harness/perftest.h"
#include "bench/harness/ucx.h"

/* What an experiment can find. */
enum quantity {
    QUANTITY_NONE,

    /* The load's. */
    QUANTITY_BANDWIDTH,
    QUANTITY_BANDWIDTH_ALONE,
    QUANTITY_MESSAGE_RATE,
    QUANTITY_MESSAGE_RATE_ALONE,
    QUANTITY_CLIENT_CPU,
    /* The probe's. */
    QUANTITY_MEDIAN,
    QUANTITY_MEDIAN_ALONE,
    QUANTITY_P99,
    QUANTITY_P99_ALONE,
    /* The rival's. */
    QUANTITY_RIVAL_BANDWIDTH,
    QUANTITY_RIVAL_MESSAGE_RATE,
    /* UCX's, if the scenario names a test. */
    QUANTITY_PEER_BANDWIDTH,
    QUANTITY_PEER_MESSAGE_RATE,
    QUANTITY_PEER_MEDIAN,
    /* A library's baselines: the bare device, the kernel's TCP, ten clients or one, the cipher. */
    QUANTITY_RAW_BANDWIDTH,
    QUANTITY_RAW_MESSAGE_RATE,
    QUANTITY_RAW_MEDIAN,
    QUANTITY_TCP_MEDIAN,
    QUANTITY_FEW_MESSAGE_RATE,
    QUANTITY_FEW_SERVER_MEMORY,
    QUANTITY_ONE_MESSAGE_RATE,
    QUANTITY_CIPHER_BANDWIDTH,
    /* A library's other figures. */
    QUANTITY_SERVER_MEMORY,
    QUANTITY_DELIVERED,
    QUANTITY_FAIRNESS,
    /* Remote swap's, and nbdkit's beside it. */
    QUANTITY_FIXED_MEMORY,
    QUANTITY_GROWN_MEMORY,
    QUANTITY_EXPORT_SIZE,
    QUANTITY_LOCAL_MESSAGE_RATE,
    QUANTITY_TCP_MESSAGE_RATE,
    /* With isolation off, or whatever else the scenario is about. */
    QUANTITY_MEDIAN_OFF,
    QUANTITY_BANDWIDTH_OFF,
    QUANTITY_MESSAGE_RATE_OFF,
    QUANTITY_CLIENT_CPU_OFF,
    QUANTITY_DAEMON_CPU_OFF,
    /* The port's and the daemon's. */
    QUANTITY_MEAN_BANDWIDTH,
    QUANTITY_TOTAL_BANDWIDTH,
    QUANTITY_LINK_RATE,
    QUANTITY_HAND_OVER,
    QUANTITY_DAEMON_CPU,
    QUANTITY_EPOCH_CPU,
    QUANTITY_DAEMON_MEMORY,
    QUANTITY_DAEMON_SYSTEM_CALLS,

    QUANTITY_COUNT,
};

/* In b/s, messages/s, ns, cores and bytes. What the experiment did not find is NaN. */
struct results {
    double of[QUANTITY_COUNT];
};

struct trial;

struct scenario {
    int (*experiment)(struct trial *trial); /* Such as those of experiments.h. */
    struct port_setup port;
    struct workload load;      /* A bandwidth test, which the experiment bounds if need be. */
    struct workload rival;     /* Another. */
    struct workload probe;     /* A latency test, with its iterations. */
    struct ucx_test peer;      /* Runs right after the experiment, with the daemon gone. */
    bool is_compared_with_off; /* The experiment is repeated under isolation `off`. */
    const void *detail;        /* Whatever else the experiment needs. */
};

enum scenario_role {
    ROLE_LOAD,
    ROLE_NEIGHBOUR, /* The rival or the probe. */
    ROLE_COUNT,
};

#define MANY_TENANTS 20

/* One run of a scenario, as its experiment sees it. Whatever still runs afterwards is stopped. */
struct trial {
    const struct scenario *scenario;
    struct testbed testbed;
    struct perftest runs[MANY_TENANTS]; /* By enum scenario_role, unless they are a crowd. */
    double *results;                    /* By enum quantity. */
};

/* Fails if a program that the scenario runs is missing. */
int scenario_require(const struct scenario *scenario);

int scenario_run(const struct scenario *scenario, struct results *results);
