#include "bench/harness/scenario.h"

#include <errno.h>
#include <math.h>

/* How often to try an experiment that returns -EAGAIN, as after a failed clock calibration. */
#define ATTEMPTS 4

void trial_store_shares(struct trial *trial, const struct throughput shares[MANY_TENANTS])
{
    double total_bps = 0, least_bps = INFINITY;

    for (size_t i = 0; i < MANY_TENANTS; i++) {
        total_bps += shares[i].rate_bps;
        least_bps = fmin(least_bps, shares[i].rate_bps);
    }
    trial->results[QUANTITY_TOTAL_BANDWIDTH] = total_bps;
    trial->results[QUANTITY_MEAN_BANDWIDTH] = total_bps / MANY_TENANTS;
    trial->results[QUANTITY_BANDWIDTH] = least_bps;
}

int scenario_require(const struct scenario *scenario)
{
    const struct workload *workloads[] = {&scenario->load, &scenario->rival, &scenario->probe};

    for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
        int error = workloads[i]->program ? perftest_require(workloads[i]) : 0;

        if (error)
            return error;
    }
    return scenario->peer.name ? ucx_require() : 0;
}

static int run_trial(const struct scenario *scenario, struct results *results)
{
    struct trial trial = {.scenario = scenario, .results = results->of};
    int error = testbed_start(&trial.testbed, &scenario->port);

    for (enum quantity quantity = 0; quantity < QUANTITY_COUNT; quantity++)
        results->of[quantity] = NAN;
    if (scenario->port.link_rate_bps)
        results->of[QUANTITY_LINK_RATE] = (double)scenario->port.link_rate_bps;
    if (!error)
        error = scenario->experiment(&trial);
    for (size_t i = 0; i < ARRAY_SIZE(trial.runs); i++)
        pair_stop(&trial.runs[i].pair);
    return testbed_stop(&trial.testbed, error);
}

static int run_peer(const struct ucx_test *test, struct results *results)
{
    struct ucx_figures figures;
    int error = ucx_run(test, NULL, &figures);

    results->of[QUANTITY_PEER_BANDWIDTH] = figures.messages_per_s * test->size_bytes * 8;
    results->of[QUANTITY_PEER_MESSAGE_RATE] = figures.messages_per_s;
    results->of[QUANTITY_PEER_MEDIAN] = figures.median_ns;
    return error;
}

static int run_until_measured(const struct scenario *scenario, struct results *results)
{
    int error = run_trial(scenario, results);

    for (int attempt = 1; error == -EAGAIN && attempt < ATTEMPTS; attempt++) {
        log_line("measuring again");
        error = run_trial(scenario, results);
    }
    return error;
}

static int run_with_isolation_off(struct scenario scenario, struct results *results)
{
    struct results off;

    scenario.port.isolation = ISOLATION_OFF;

    int error = run_until_measured(&scenario, &off);
    results->of[QUANTITY_BANDWIDTH_OFF] = off.of[QUANTITY_BANDWIDTH];
    results->of[QUANTITY_MESSAGE_RATE_OFF] = off.of[QUANTITY_MESSAGE_RATE];
    results->of[QUANTITY_CLIENT_CPU_OFF] = off.of[QUANTITY_CLIENT_CPU];
    results->of[QUANTITY_DAEMON_CPU_OFF] = off.of[QUANTITY_DAEMON_CPU];
    return error;
}

int scenario_run(const struct scenario *scenario, struct results *results)
{
    int error = run_until_measured(scenario, results);

    if (!error && scenario->is_compared_with_off)
        error = run_with_isolation_off(*scenario, results);
    return error || !scenario->peer.name ? error : run_peer(&scenario->peer, results);
}
