/* What a scenario can do with its workloads. Each returns 0 or a negative errno. */
#pragma once

#include "bench/harness/scenario.h"

/* The load alone. Finds BANDWIDTH and MESSAGE_RATE, as perftest reports them. */
int experiment_bandwidth(struct trial *trial);

/* The peer's UCX test, but over the device. Finds BANDWIDTH, MESSAGE_RATE and MEDIAN. */
int experiment_ucx(struct trial *trial);

/* The probe alone. Finds MEDIAN and P99, as perftest reports them. */
int experiment_latency(struct trial *trial);

/*
 * The probe alone, the load alone, both, and the load alone again, which cancels a drift in the
 * machine's speed. Finds the probe's and the load's quantities. The load's are from the daemon's
 * counters: beside the probe, only while that was making round trips.
 */
int experiment_latency_beside_load(struct trial *trial);

/* The load and its rival together. Finds the rates of each, and TOTAL_BANDWIDTH, from counters. */
int experiment_share(struct trial *trial);

/* The load alone, then as experiment_share(). Also finds the load's rates alone. */
int experiment_load_beside_rival(struct trial *trial);

/* CROWD_SIZE loads together. Finds TOTAL_BANDWIDTH, MEAN_BANDWIDTH, and the least BANDWIDTH. */
int experiment_many_tenants(struct trial *trial);

/*
 * The load, whose requests must be split unless the isolation is `off`. Finds BANDWIDTH, CLIENT_CPU
 * and DAEMON_CPU. Then it stops the client, so that the engine rests while the governor goes on,
 * and finds EPOCH_CPU: what the daemon still uses.
 */
int experiment_cpu(struct trial *trial);

/*
 * The load and its rival together, until the rival's client is killed. Finds HAND_OVER: the time
 * from then until the load has the link to itself, or infinity if it never has. Needs a link rate.
 */
int experiment_hand_over(struct trial *trial);

/* The daemon after the load has come and gone. Finds DAEMON_CPU and DAEMON_MEMORY. */
int experiment_idle(struct trial *trial);

/* The load alone, with the daemon traced. Finds DAEMON_SYSTEM_CALLS, for each request. */
int experiment_system_calls(struct trial *trial);
