#include "bench/sharing/tenants.h"

#include <math.h>
#include <stdio.h>

#include "bench/matrix/load_process.h"
#include "tools/common/interrupt.h"
#include "tools/common/throughput.h"

#define SETTLE_NS (200 * MILLISECOND)
/* A tenant that is alone has steady figures, so a shorter sample is enough. */
#define ALONE_SAMPLE_NS (300 * MILLISECOND)
#define SAMPLE_NS (700 * MILLISECOND)

struct tenant_figures {
    double rate_bps, messages_per_s, median_ns, p99_ns, cores;
};

struct running_tenant {
    char name[LIMIT_NAME_SIZE];
    struct load_process process;
};

/* One tenant's totals. Bytes come from the daemon, which also counts unfinished messages. */
struct tenant_reading {
    uint64_t now_ns;
    struct tenant_counters counters;
    struct load_stats stats;
};

static int start(struct running_tenant *tenant, const struct trial *trial, const char *load,
                 const char *terms)
{
    /* Each run gets a new name, or it could inherit the class of a tenant that is exiting. */
    static unsigned serial;
    struct command_line run = {0};

    snprintf(tenant->name, sizeof(tenant->name), "tenant-%u", ++serial);
    command_add_word(&run, trial->testbed.fairverbs);
    command_add(&run, "run --account %1$s --tenant %1$s %2$s --", tenant->name, terms ? terms : "");
    command_add_word(&run, trial->testbed.fairverbs);
    command_add(&run, "bench load " LOAD_PROCESS_CONTROLLED " --device " TESTBED_DEVICE);
    command_add(&run, "--spare-core %s", load);
    return load_process_start_command(&tenant->process, tenant->name, &run);
}

static int read_all(struct trial *trial, struct running_tenant *tenants, size_t count,
                    struct tenant_reading *readings)
{
    struct snapshot snapshots[END_COUNT];
    struct status status;
    int error = testbed_read_status(&trial->testbed, &status);

    if (error)
        return error;
    for (size_t i = 0; i < count && !(error = load_process_read(&tenants[i].process, snapshots));
         i++)
        readings[i] = (struct tenant_reading){
            .now_ns = status.header.now_ns,
            .counters = testbed_find_counters(&status, tenants[i].name),
            .stats = snapshots[END_CLIENT].stats,
        };
    status_free(&status);
    return error;
}

static struct tenant_figures figures_between(const struct tenant_reading *from,
                                             const struct tenant_reading *to)
{
    struct load_stats span = to->stats;

    load_stats_subtract(&span, &from->stats);

    bool has_latencies = histogram_total(&span.latencies_ns);
    return (struct tenant_figures){
        .rate_bps =
            throughput_between(&from->counters, &to->counters, to->now_ns - from->now_ns).rate_bps,
        .messages_per_s = load_stats_per_s(&span, span.requests),
        .median_ns = has_latencies ? histogram_quantile(&span.latencies_ns, 0.5) : INFINITY,
        .p99_ns = has_latencies ? histogram_quantile(&span.latencies_ns, 0.99) : INFINITY,
        .cores = load_stats_per_s(&span, span.cpu_ns) / SECOND,
    };
}

/* Runs `count` loads together, and fills in the figures of each. */
static int measure(struct trial *trial, const char *const *loads, size_t count, const char *terms,
                   struct tenant_figures *figures)
{
    static struct tenant_reading from[MANY_TENANTS], to[MANY_TENANTS];
    struct running_tenant tenants[MANY_TENANTS] = {0};
    int error = 0;

    for (size_t i = 0; !error && i < count; i++)
        error = start(&tenants[i], trial, loads[i], terms);
    if (!error && !(error = interrupt_sleep(SETTLE_NS)) &&
        !(error = read_all(trial, tenants, count, from)) &&
        !(error = interrupt_sleep(count == 1 ? ALONE_SAMPLE_NS : SAMPLE_NS)))
        error = read_all(trial, tenants, count, to);
    for (size_t i = 0; i < count; i++) {
        figures[i] = figures_between(&from[i], &to[i]);
        error = load_process_stop(&tenants[i].process, error);
    }
    return error;
}

int tenants_run_alone(struct trial *trial)
{
    const struct tenant_mix *mix = trial->scenario->detail;
    struct tenant_figures alone;
    int error = measure(trial, mix->loads, 1, NULL, &alone);

    trial->results[QUANTITY_BANDWIDTH] = alone.rate_bps;
    trial->results[QUANTITY_MESSAGE_RATE] = alone.messages_per_s;
    return error;
}

int tenants_run_pair(struct trial *trial)
{
    const struct tenant_mix *mix = trial->scenario->detail;
    struct tenant_figures alone[ROLE_COUNT], together[ROLE_COUNT];
    double *results = trial->results;
    int error = 0;

    for (enum scenario_role role = 0; !error && role < ROLE_COUNT; role++)
        error = measure(trial, &mix->loads[role], 1, NULL, &alone[role]);
    if (error || (error = measure(trial, mix->loads, ROLE_COUNT, mix->terms, together)))
        return error;
    results[QUANTITY_BANDWIDTH] = together[ROLE_LOAD].rate_bps;
    results[QUANTITY_BANDWIDTH_ALONE] = alone[ROLE_LOAD].rate_bps;
    results[QUANTITY_MESSAGE_RATE] = together[ROLE_LOAD].messages_per_s;
    results[QUANTITY_MESSAGE_RATE_ALONE] = alone[ROLE_LOAD].messages_per_s;
    results[QUANTITY_MEDIAN] = together[ROLE_LOAD].median_ns;
    results[QUANTITY_MEDIAN_ALONE] = alone[ROLE_LOAD].median_ns;
    results[QUANTITY_P99] = together[ROLE_LOAD].p99_ns;
    results[QUANTITY_P99_ALONE] = alone[ROLE_LOAD].p99_ns;
    results[QUANTITY_CLIENT_CPU] = together[ROLE_LOAD].cores;
    results[QUANTITY_RIVAL_BANDWIDTH] = together[ROLE_NEIGHBOUR].rate_bps;
    results[QUANTITY_RIVAL_BANDWIDTH_ALONE] = alone[ROLE_NEIGHBOUR].rate_bps;
    results[QUANTITY_RIVAL_MESSAGE_RATE] = together[ROLE_NEIGHBOUR].messages_per_s;
    results[QUANTITY_RIVAL_MESSAGE_RATE_ALONE] = alone[ROLE_NEIGHBOUR].messages_per_s;
    results[QUANTITY_RIVAL_MEDIAN] = together[ROLE_NEIGHBOUR].median_ns;
    results[QUANTITY_RIVAL_MEDIAN_ALONE] = alone[ROLE_NEIGHBOUR].median_ns;
    return 0;
}

int tenants_run_many(struct trial *trial)
{
    const struct tenant_mix *mix = trial->scenario->detail;
    struct tenant_figures figures[MANY_TENANTS];
    const char *loads[MANY_TENANTS];
    struct throughput shares[MANY_TENANTS];

    for (size_t i = 0; i < MANY_TENANTS; i++)
        loads[i] = mix->loads[ROLE_LOAD];

    int error = measure(trial, loads, MANY_TENANTS, NULL, figures);
    for (size_t i = 0; i < MANY_TENANTS; i++)
        shares[i] = (struct throughput){figures[i].rate_bps, figures[i].messages_per_s};
    trial_store_shares(trial, shares);
    return error;
}
