/*
 * A scenario describes one measurement on fv0: an experiment, a port and the workloads. A trial is
 * one run of a scenario, with a fresh daemon. The harness runs in one thread, one trial at a time.
 * A function that fails has logged the cause, and returns a negative errno.
 */
#pragma once

#include "bench/harness/perftest.h"
#include "bench/harness/ucx.h"
#include "tools/common/throughput.h"

/* The quantities that an experiment can measure. */
enum quantity {
    QUANTITY_NONE,

    /* Of the load. */
    QUANTITY_BANDWIDTH,
    QUANTITY_BANDWIDTH_ALONE,
    QUANTITY_MESSAGE_RATE,
    QUANTITY_MESSAGE_RATE_ALONE,
    QUANTITY_CLIENT_CPU,
    /* Of the probe. */
    QUANTITY_MEDIAN,
    QUANTITY_MEDIAN_ALONE,
    QUANTITY_P99,
    QUANTITY_P99_ALONE,
    /* Of the rival. */
    QUANTITY_RIVAL_BANDWIDTH,
    QUANTITY_RIVAL_BANDWIDTH_ALONE,
    QUANTITY_RIVAL_MESSAGE_RATE,
    QUANTITY_RIVAL_MESSAGE_RATE_ALONE,
    QUANTITY_RIVAL_MEDIAN,
    QUANTITY_RIVAL_MEDIAN_ALONE,
    /* Of UCX, if the scenario has a `peer`. */
    QUANTITY_PEER_BANDWIDTH,
    QUANTITY_PEER_MESSAGE_RATE,
    QUANTITY_PEER_MEDIAN,
    /*
     * Baselines for the RPC and RMA libraries: raw UD, the kernel's TCP, ten clients (FEW), one
     * client, and the cipher alone.
     */
    QUANTITY_RAW_BANDWIDTH,
    QUANTITY_RAW_MESSAGE_RATE,
    QUANTITY_RAW_MEDIAN,
    QUANTITY_TCP_MEDIAN,
    QUANTITY_YIELD_MEDIAN,
    QUANTITY_FEW_MESSAGE_RATE,
    QUANTITY_FEW_SERVER_MEMORY,
    QUANTITY_ONE_MESSAGE_RATE,
    QUANTITY_CIPHER_BANDWIDTH,
    QUANTITY_GOAL_BANDWIDTH,
    /* Other figures of those libraries. */
    QUANTITY_SERVER_MEMORY,
    QUANTITY_DELIVERED,
    QUANTITY_FAIRNESS,
    /* Of remote swap, and of nbdkit as its baseline. */
    QUANTITY_FIXED_MEMORY,
    QUANTITY_GROWN_MEMORY,
    QUANTITY_EXPORT_SIZE,
    QUANTITY_LOCAL_MESSAGE_RATE,
    QUANTITY_TCP_MESSAGE_RATE,
    /* Measured with isolation off, or without whichever feature the scenario tests. */
    QUANTITY_MEDIAN_OFF,
    QUANTITY_BANDWIDTH_OFF,
    QUANTITY_MESSAGE_RATE_OFF,
    QUANTITY_CLIENT_CPU_OFF,
    QUANTITY_DAEMON_CPU_OFF,
    /* Of the port and of the daemon. */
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

/*
 * Indexed by enum quantity, in b/s, messages/s, ns, cores and bytes. A quantity that the experiment
 * did not measure is NaN.
 */
struct results {
    double of[QUANTITY_COUNT];
};

struct trial;

struct scenario {
    int (*experiment)(struct trial *trial); /* See bench/suites/experiments.h for examples. */
    struct port_setup port;
    struct workload load;      /* A bandwidth test. The experiment sets its duration. */
    struct workload rival;     /* A second bandwidth test, which competes with the load. */
    struct workload probe;     /* A latency test, with its iterations. */
    struct ucx_test peer;      /* A baseline that runs after the daemon has stopped. */
    bool is_compared_with_off; /* The experiment is repeated under isolation `off`. */
    const void *detail;        /* Parameters that only this experiment understands. */
};

enum scenario_role {
    ROLE_LOAD,
    ROLE_NEIGHBOUR, /* The rival or the probe. */
    ROLE_COUNT,
};

#define MANY_TENANTS 20

/* What an experiment works with. Any of `runs` that it leaves running is stopped afterwards. */
struct trial {
    const struct scenario *scenario;
    struct testbed testbed;
    struct perftest runs[MANY_TENANTS]; /* By enum scenario_role, except with many tenants. */
    double *results;                    /* Where to store the results, by enum quantity. */
};

/* Stores TOTAL_BANDWIDTH, MEAN_BANDWIDTH, and the slowest tenant's BANDWIDTH. */
void trial_store_shares(struct trial *trial, const struct throughput shares[MANY_TENANTS]);

/* Fails if a program that the scenario runs is missing. */
int scenario_require(const struct scenario *scenario);

/* Runs a trial, and then the scenario's baselines: a trial with isolation off, and the UCX test. */
int scenario_run(const struct scenario *scenario, struct results *results);
