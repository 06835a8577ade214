#include "bench/harness/perftest.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define HEADING "#bytes"

/* The columns that we read from perftest's bandwidth and latency reports. */
enum {
    BANDWIDTH_MILLIONS_PER_S = 4,
    BANDWIDTH_COLUMNS
};
enum {
    LATENCY_MEDIAN_US = 4,
    LATENCY_P99_US = 7,
    LATENCY_COLUMNS
};

int perftest_require(const struct workload *workload)
{
    return command_require(workload->program, "perftest");
}

static void add_option(struct command_line *command, const char *option, uint32_t value)
{
    if (value)
        command_add(command, "%s %u", option, value);
}

static void add_run(struct command_line *command, const struct testbed *testbed, const char *tenant,
                    enum load_class class, const struct workload *workload)
{
    command_set_variable(command, "FAIRVERBS_MOVE_PAGES", workload->is_staged ? "off" : NULL);
    command_add_word(command, testbed->fairverbs);
    command_add(command, "run --tenant %s", tenant);
    add_option(command, "--weight", workload->weight);
    if (class != CLASS_IDLE)
        command_add(command, "--class %s", class_name(class));
    if (workload->max_rate_bps)
        command_add(command, "--max-rate %" PRIu64 "bit", workload->max_rate_bps);
    if (workload->has_no_waits)
        command_add(command, "--bytes-per-wait none");
}

static void add_perftest(struct command_line *command, const struct workload *workload, int port)
{
    command_add(command, "-- %s -F -d " TESTBED_DEVICE " -p %d", workload->program, port);
    add_option(command, "-s", workload->size_bytes);
    add_option(command, "-q", workload->qps);
    add_option(command, "-l", workload->list_length);
    add_option(command, "-n", workload->iterations);
    add_option(command, "-D", workload->duration_s);
    if (workload->transport)
        command_add(command, "-c %s", workload->transport);
    if (workload->uses_events)
        command_add(command, "-e");
}

int perftest_start(struct perftest *run, const struct testbed *testbed,
                   const struct workload *workload)
{
    /* Each run gets new tenant names, or it could inherit the counters of a run that is exiting. */
    static unsigned serial;
    struct command_line commands[PAIR_ENDS] = {0};
    char server[LIMIT_NAME_SIZE];
    int port = pair_pick_port();

    if (port < 0)
        return port;
    serial++;
    snprintf(server, sizeof(server), "server-%u", serial);
    snprintf(run->tenant, sizeof(run->tenant), "client-%u", serial);
    add_run(&commands[PAIR_SERVER], testbed, workload->is_one_tenant ? run->tenant : server,
            workload->server_class, workload);
    add_run(&commands[PAIR_CLIENT], testbed, run->tenant, CLASS_IDLE, workload);
    for (enum pair_end end = 0; end < PAIR_ENDS; end++)
        add_perftest(&commands[end], workload, port);
    command_add(&commands[PAIR_CLIENT], PAIR_ADDRESS);
    return pair_start(&run->pair, workload->program, port, commands);
}

/* A failed calibration gives a clock of 0 MHz, which makes every figure 0, infinite or NaN. */
static int finish(struct perftest *run, double *columns, size_t count)
{
    int error = pair_finish(&run->pair);

    if (!error)
        error = pair_read_figures(&run->pair, HEADING, columns, count);
    if (error || isnormal(columns[count - 1]))
        return error;
    log_line("%s could not calibrate its clock", run->pair.ends[PAIR_CLIENT].name);
    return -EAGAIN;
}

int perftest_finish_bandwidth(struct perftest *run, double *messages_per_s)
{
    double columns[BANDWIDTH_COLUMNS] = {0};
    int error = finish(run, columns, BANDWIDTH_COLUMNS);

    *messages_per_s = columns[BANDWIDTH_MILLIONS_PER_S] * 1e6;
    return error;
}

int perftest_finish_latency(struct perftest *run, struct perftest_latency *latency)
{
    double columns[LATENCY_COLUMNS] = {0};
    int error = finish(run, columns, LATENCY_COLUMNS);

    latency->median_ns = columns[LATENCY_MEDIAN_US] * MICROSECOND;
    latency->p99_ns = columns[LATENCY_P99_US] * MICROSECOND;
    return error;
}
