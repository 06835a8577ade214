/*
 * The experiments of `fairverbs bench device` and the demo. Each stores the quantities that its
 * comment names in `trial->results`, and returns 0 or a negative errno.
 */
#pragma once

#include "bench/harness/scenario.h"

/* Runs the load alone. Measures BANDWIDTH and MESSAGE_RATE, as perftest reports them. */
int experiment_bandwidth(struct trial *trial);

/* Runs the scenario's UCX test over fv0. Measures BANDWIDTH, MESSAGE_RATE and MEDIAN. */
int experiment_ucx(struct trial *trial);

/* Runs the probe alone. Measures MEDIAN and P99, as perftest reports them. */
int experiment_latency(struct trial *trial);

/*
 * Runs the probe alone, the load alone, both together, and the load alone again. Averaging the
 * load's two runs alone cancels a drift in the machine's speed. Measures MEDIAN, P99, BANDWIDTH and
 * MESSAGE_RATE, each also _ALONE. The load's rates come from the daemon's counters, and beside the
 * probe they cover only the time in which the probe was making round trips.
 */
int experiment_latency_beside_load(struct trial *trial);

/* Runs the load and its rival together. Measures each one's rates, and TOTAL_BANDWIDTH. */
int experiment_share(struct trial *trial);

/* Measures the load's rates alone, and then continues as experiment_share(). */
int experiment_load_beside_rival(struct trial *trial);

/*
 * Runs MANY_TENANTS copies of the load. Measures TOTAL_BANDWIDTH, MEAN_BANDWIDTH, and the slowest
 * copy's BANDWIDTH.
 */
int experiment_many_tenants(struct trial *trial);

/*
 * Runs the load, and measures BANDWIDTH, CLIENT_CPU and DAEMON_CPU. Unless isolation is `off`, it
 * fails if the gate split no request, and then stops the client with SIGSTOP. The engine is then
 * idle while the governor keeps running, and the daemon's CPU use is EPOCH_CPU.
 */
int experiment_cpu(struct trial *trial);

/*
 * Runs the load and its rival together, and kills the rival's client. Measures HAND_OVER: the time
 * from the kill until the load has the whole link, or infinity if that never happens. The port must
 * have a link rate.
 */
int experiment_hand_over(struct trial *trial);

/* Starts and stops the load. Then measures the idle daemon's DAEMON_CPU and DAEMON_MEMORY. */
int experiment_idle(struct trial *trial);

/* Runs the load while tracing the daemon. Measures DAEMON_SYSTEM_CALLS for each request. */
int experiment_system_calls(struct trial *trial);
