#include "bench/suites/experiments.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <signal.h>

#include "bench/harness/process_usage.h"
#include "bench/harness/sampler.h"
#include "bench/harness/system_calls.h"
#include "tools/common/interrupt.h"

#define REPORTED_RUN_S 2
/* Longer than any experiment takes. A background load is stopped when its trial ends. */
#define BACKGROUND_RUN_S 60
#define MEASURE_NS SECOND

/* Polling the status disturbs the probe, so it must be too rare to reach the probe's p99. */
#define PROBE_POLL_NS (10 * MILLISECOND)
/*
 * A probe that has made under a third of its round trips in this time starts again with fewer. A
 * probe that is only somewhat slow runs to its end.
 */
#define PROBE_LIMIT_NS (4 * SECOND)
#define PROBE_MIN_ITERATIONS 100

#define HAND_OVER_POLL_NS MILLISECOND
#define HAND_OVER_READINGS 200
/* The hand-over is complete once the load fills this fraction of the link for a whole window. */
#define HAND_OVER_FILL 0.95
#define HAND_OVER_WINDOW_NS (10 * MILLISECOND)

#define IDLE_SETTLE_NS (500 * MILLISECOND)
#define IDLE_MEASURE_NS (2 * SECOND)

static_assert(MANY_TENANTS <= SAMPLER_MAX_RUNS, "raise METER_MAX_RUNS");

/* Samples the first `count` runs. */
static struct counter_sampler sampler_of(struct trial *trial, size_t count)
{
    return (struct counter_sampler){
        .testbed = &trial->testbed, .runs = trial->runs, .count = count};
}

static int start_for(struct trial *trial, size_t run, struct workload workload, uint32_t duration_s)
{
    if (!workload.iterations)
        workload.duration_s = duration_s;
    return perftest_start(&trial->runs[run], &trial->testbed, &workload);
}

/* Starts the load, and the rival if `count` is 2. Returns when their traffic is steady. */
static int start_loads(struct trial *trial, size_t count)
{
    struct counter_sampler sampler = sampler_of(trial, count);
    int error = start_for(trial, ROLE_LOAD, trial->scenario->load, BACKGROUND_RUN_S);

    if (!error && count > ROLE_NEIGHBOUR)
        error = start_for(trial, ROLE_NEIGHBOUR, trial->scenario->rival, BACKGROUND_RUN_S);
    return error ? error : sampler_await_traffic(&sampler);
}

int experiment_bandwidth(struct trial *trial)
{
    const struct workload *load = &trial->scenario->load;
    double messages_per_s = NAN;
    int error = start_for(trial, ROLE_LOAD, *load, REPORTED_RUN_S);

    if (!error)
        error = perftest_finish_bandwidth(&trial->runs[ROLE_LOAD], &messages_per_s);
    trial->results[QUANTITY_MESSAGE_RATE] = messages_per_s;
    trial->results[QUANTITY_BANDWIDTH] = messages_per_s * load->size_bytes * 8;
    return error;
}

int experiment_ucx(struct trial *trial)
{
    struct ucx_test test = trial->scenario->peer;
    struct ucx_figures figures;

    test.transports = UCX_VERBS;

    int error = ucx_run(&test, &trial->testbed, &figures);
    trial->results[QUANTITY_MESSAGE_RATE] = figures.messages_per_s;
    trial->results[QUANTITY_BANDWIDTH] = figures.messages_per_s * test.size_bytes * 8;
    trial->results[QUANTITY_MEDIAN] = figures.median_ns;
    return error;
}

/* The first and the last reading that were taken while the probe was making round trips. */
struct time_overlap {
    struct counter_reading first, last;
};

/*
 * Samples the counters until the probe's last round trip. Returns -ETIME if the probe is too slow.
 * perftest spins to calibrate its clock before and after its traffic, and those times are left out
 * of the overlap.
 */
static int follow_probe(struct trial *trial, uint32_t iterations, struct time_overlap *overlap)
{
    struct counter_sampler sampler = sampler_of(trial, ROLE_COUNT);
    struct child *client = &trial->runs[ROLE_NEIGHBOUR].pair.ends[PAIR_CLIENT];
    uint64_t deadline_ns = clock_now_ns() + CHILD_TIMEOUT_NS;

    *overlap = (struct time_overlap){0};
    while (!child_has_ended(client)) {
        struct counter_reading reading;
        int error = interrupt_sleep(PROBE_POLL_NS);

        if (error || (error = sampler_read(&sampler, &reading)))
            return error;

        uint64_t requests = reading.runs[ROLE_NEIGHBOUR].requests;
        if (requests >= iterations)
            break;
        /* The first request may be waiting for a server that has yet to begin. */
        if (requests > 1) {
            if (!overlap->first.now_ns)
                overlap->first = reading;
            overlap->last = reading;
        }
        if (overlap->last.now_ns - overlap->first.now_ns > PROBE_LIMIT_NS &&
            requests < iterations / 3)
            return -ETIME;
        if (reading.now_ns > deadline_ns)
            return child_fail(client, "is taking too long over its round trips");
    }
    return 0;
}

/*
 * perftest gives percentiles only for a fixed number of round trips. That number may take far too
 * long on a slow machine, so it is reduced until the probe finishes.
 */
static int run_probe(struct trial *trial, struct perftest_latency *latency,
                     struct time_overlap *overlap)
{
    struct perftest *run = &trial->runs[ROLE_NEIGHBOUR];
    struct workload probe = trial->scenario->probe;

    for (;;) {
        int error = perftest_start(run, &trial->testbed, &probe);

        if (!error)
            error = follow_probe(trial, probe.iterations, overlap);
        if (!error || (error == -ETIME && probe.iterations == PROBE_MIN_ITERATIONS))
            error = perftest_finish_latency(run, latency);
        pair_stop(&run->pair);
        if (error != -ETIME)
            return error;

        uint32_t made = overlap->last.runs[ROLE_NEIGHBOUR].requests;
        log_line("%s made only %u of %u round trips in %d s; starting again with fewer",
                 probe.program, made, probe.iterations, (int)(PROBE_LIMIT_NS / SECOND));
        probe.iterations = max_u64(made / 4, PROBE_MIN_ITERATIONS);
    }
}

int experiment_latency(struct trial *trial)
{
    struct perftest_latency latency = {0};
    struct time_overlap overlap = {0};
    int error = run_probe(trial, &latency, &overlap);

    trial->results[QUANTITY_MEDIAN] = latency.median_ns;
    trial->results[QUANTITY_P99] = latency.p99_ns;
    return error;
}

int experiment_latency_beside_load(struct trial *trial)
{
    struct counter_sampler load_sampler = sampler_of(trial, 1);
    struct perftest_latency alone = {0}, beside = {0};
    struct throughput before, after;
    struct time_overlap overlap = {0};
    int error = run_probe(trial, &alone, &overlap);

    if (!error)
        error = start_loads(trial, 1);
    if (!error)
        error = sampler_measure(&load_sampler, MEASURE_NS / 2, &before);
    if (!error)
        error = run_probe(trial, &beside, &overlap);
    if (!error)
        error = sampler_measure(&load_sampler, MEASURE_NS / 2, &after);
    if (error)
        return error;
    if (overlap.last.now_ns == overlap.first.now_ns) {
        log_line("%s ended before the load beside it could be measured",
                 trial->scenario->probe.program);
        return -EAGAIN;
    }

    struct throughput load = sampler_throughput(&overlap.first, &overlap.last, ROLE_LOAD);
    trial->results[QUANTITY_MEDIAN_ALONE] = alone.median_ns;
    trial->results[QUANTITY_P99_ALONE] = alone.p99_ns;
    trial->results[QUANTITY_MEDIAN] = beside.median_ns;
    trial->results[QUANTITY_P99] = beside.p99_ns;
    trial->results[QUANTITY_BANDWIDTH_ALONE] = (before.rate_bps + after.rate_bps) / 2;
    trial->results[QUANTITY_MESSAGE_RATE_ALONE] =
        (before.messages_per_s + after.messages_per_s) / 2;
    trial->results[QUANTITY_BANDWIDTH] = load.rate_bps;
    trial->results[QUANTITY_MESSAGE_RATE] = load.messages_per_s;
    return 0;
}

static int measure_shares(struct trial *trial)
{
    struct counter_sampler sampler = sampler_of(trial, ROLE_COUNT);
    struct throughput shares[ROLE_COUNT];
    int error = sampler_measure(&sampler, MEASURE_NS, shares);

    if (error)
        return error;
    trial->results[QUANTITY_BANDWIDTH] = shares[ROLE_LOAD].rate_bps;
    trial->results[QUANTITY_MESSAGE_RATE] = shares[ROLE_LOAD].messages_per_s;
    trial->results[QUANTITY_RIVAL_BANDWIDTH] = shares[ROLE_NEIGHBOUR].rate_bps;
    trial->results[QUANTITY_RIVAL_MESSAGE_RATE] = shares[ROLE_NEIGHBOUR].messages_per_s;
    trial->results[QUANTITY_TOTAL_BANDWIDTH] =
        shares[ROLE_LOAD].rate_bps + shares[ROLE_NEIGHBOUR].rate_bps;
    return 0;
}

int experiment_share(struct trial *trial)
{
    int error = start_loads(trial, ROLE_COUNT);

    return error ? error : measure_shares(trial);
}

int experiment_load_beside_rival(struct trial *trial)
{
    struct counter_sampler load_sampler = sampler_of(trial, 1),
                           sampler = sampler_of(trial, ROLE_COUNT);
    struct throughput alone;
    int error = start_loads(trial, 1);

    if (!error)
        error = sampler_measure(&load_sampler, MEASURE_NS, &alone);
    if (!error)
        error = start_for(trial, ROLE_NEIGHBOUR, trial->scenario->rival, BACKGROUND_RUN_S);
    if (error || (error = sampler_await_traffic(&sampler)))
        return error;
    trial->results[QUANTITY_BANDWIDTH_ALONE] = alone.rate_bps;
    trial->results[QUANTITY_MESSAGE_RATE_ALONE] = alone.messages_per_s;
    return measure_shares(trial);
}

int experiment_many_tenants(struct trial *trial)
{
    struct counter_sampler sampler = sampler_of(trial, MANY_TENANTS);
    struct throughput shares[MANY_TENANTS];
    int error = 0;

    for (size_t i = 0; !error && i < MANY_TENANTS; i++)
        error = start_for(trial, i, trial->scenario->load, BACKGROUND_RUN_S);
    if (!error)
        error = sampler_await_traffic(&sampler);
    if (error || (error = sampler_measure(&sampler, MEASURE_NS, shares)))
        return error;
    trial_store_shares(trial, shares);
    return 0;
}

/*
 * Returns the first reading that begins a window in which the load fills the link and the rival is
 * no longer served, or NULL.
 */
static const struct counter_reading *find_hand_over(const struct counter_reading *readings,
                                                    size_t count, double link_rate_bps)
{
    const struct counter_reading *to = readings;

    for (const struct counter_reading *from = readings;; from++) {
        while (to < readings + count && to->now_ns < from->now_ns + HAND_OVER_WINDOW_NS)
            to++;
        if (to == readings + count)
            return NULL;

        /*
         * The rival's counters vanish when it exits, so compare with the next reading, and not with
         * the window's end.
         */
        const struct tenant_counters *rival = &from->runs[ROLE_NEIGHBOUR];
        bool is_served = from[1].runs[ROLE_NEIGHBOUR].request_bytes > rival->request_bytes;
        if (!is_served &&
            sampler_throughput(from, to, ROLE_LOAD).rate_bps >= HAND_OVER_FILL * link_rate_bps)
            return from;
    }
}

int experiment_hand_over(struct trial *trial)
{
    struct counter_reading readings[HAND_OVER_READINGS];
    struct counter_sampler sampler = sampler_of(trial, ROLE_COUNT);
    int error = start_loads(trial, ROLE_COUNT);

    if (error || (error = pair_check_running(&trial->runs[ROLE_NEIGHBOUR].pair)))
        return error;

    uint64_t killed_ns = clock_now_ns();
    child_signal(&trial->runs[ROLE_NEIGHBOUR].pair.ends[PAIR_CLIENT], SIGKILL);
    for (size_t i = 0; i < HAND_OVER_READINGS; i++) {
        if ((error = sampler_read(&sampler, &readings[i])) ||
            (error = interrupt_sleep(HAND_OVER_POLL_NS)))
            return error;
    }

    const struct counter_reading *first =
        find_hand_over(readings, HAND_OVER_READINGS, trial->results[QUANTITY_LINK_RATE]);
    trial->results[QUANTITY_HAND_OVER] = first ? (double)(first->now_ns - killed_ns) : INFINITY;
    return pair_check_running(&trial->runs[ROLE_LOAD].pair);
}

static double cores_between(const struct process_usage *from, const struct process_usage *to)
{
    return (double)(to->cpu_ns - from->cpu_ns) / (double)(to->now_ns - from->now_ns);
}

/*
 * Call when the traffic has just ended. Measures DAEMON_MEMORY, and the daemon's CPU use as `cpu`.
 */
static int measure_idle_daemon(struct trial *trial, enum quantity cpu)
{
    pid_t daemon = trial->testbed.daemon.pid;
    struct process_usage from, to;
    int error = interrupt_sleep(IDLE_SETTLE_NS);

    if (!error)
        error = process_usage_read(daemon, &from);
    if (!error)
        error = interrupt_sleep(IDLE_MEASURE_NS);
    if (error || (error = process_usage_read(daemon, &to)))
        return error;
    trial->results[cpu] = cores_between(&from, &to);
    trial->results[QUANTITY_DAEMON_MEMORY] = (double)to.resident_bytes;
    return 0;
}

int experiment_idle(struct trial *trial)
{
    int error = start_loads(trial, 1);

    pair_stop(&trial->runs[ROLE_LOAD].pair);
    return error ? error : measure_idle_daemon(trial, QUANTITY_DAEMON_CPU);
}

/* The load's counters and CPU times at one moment. */
struct cpu_reading {
    struct counter_reading reading;
    struct process_usage client, daemon;
};

static int read_cpu(struct trial *trial, struct cpu_reading *usage)
{
    struct counter_sampler sampler = sampler_of(trial, 1);
    struct pair *pair = &trial->runs[ROLE_LOAD].pair;
    int error = pair_check_running(pair);

    if (!error)
        error = sampler_read(&sampler, &usage->reading);
    if (!error)
        error = process_usage_read(pair->ends[PAIR_CLIENT].pid, &usage->client);
    return error ? error : process_usage_read(trial->testbed.daemon.pid, &usage->daemon);
}

int experiment_cpu(struct trial *trial)
{
    struct child *client = &trial->runs[ROLE_LOAD].pair.ends[PAIR_CLIENT];
    struct cpu_reading from, to;
    int error = start_loads(trial, 1);

    if (!error)
        error = read_cpu(trial, &from);
    if (!error)
        error = interrupt_sleep(MEASURE_NS);
    if (error || (error = read_cpu(trial, &to)))
        return error;
    trial->results[QUANTITY_BANDWIDTH] =
        sampler_throughput(&from.reading, &to.reading, ROLE_LOAD).rate_bps;
    trial->results[QUANTITY_CLIENT_CPU] = cores_between(&from.client, &to.client);
    trial->results[QUANTITY_DAEMON_CPU] = cores_between(&from.daemon, &to.daemon);
    if (trial->scenario->port.isolation == ISOLATION_OFF)
        return 0;
    if (to.reading.runs[ROLE_LOAD].split_requests == from.reading.runs[ROLE_LOAD].split_requests)
        return child_fail(client, "had no request split");
    child_signal(client, SIGSTOP);
    return measure_idle_daemon(trial, QUANTITY_EPOCH_CPU);
}

int experiment_system_calls(struct trial *trial)
{
    struct counter_sampler sampler = sampler_of(trial, 1);
    struct counter_reading from, to;
    uint64_t calls;
    int error = start_loads(trial, 1);

    if (!error)
        error = sampler_read(&sampler, &from);
    if (!error)
        error = system_calls_count(trial->testbed.daemon.pid, MEASURE_NS, &calls);
    if (error || (error = sampler_read(&sampler, &to)))
        return error;

    uint64_t requests = to.runs[ROLE_LOAD].requests - from.runs[ROLE_LOAD].requests;
    trial->results[QUANTITY_DAEMON_SYSTEM_CALLS] = (double)calls / (double)requests;
    return pair_check_running(&trial->runs[ROLE_LOAD].pair);
}
