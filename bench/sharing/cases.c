#include "bench/sharing/cases.h"

#include <assert.h>
#include <stdio.h>

#include "bench/harness/rows.h"
#include "bench/report/plot.h"
#include "bench/sharing/tenants.h"

/* The loads sleep on events, so that the port is the bottleneck and not the CPU. */
#define LATENCY_LOAD "--request write:16 --depth 1 --think 20us --events"
#define SPINNING_RATE_LOAD "--request write:16 --post-list 32"
#define RATE_LOAD SPINNING_RATE_LOAD " --events"
#define BULK_LOAD "--request write:1M --depth 32 --events"
#define MANY_QPS " --qps 16"

#define SLOW_PORT .profile = TESTBED_SLOW_PROFILE
#define FAST_PORT .link_rate_bps = UINT64_C(100000000000)
/* On the profile one QP reaches a ninth of the port's message rate. On this port it reaches all. */
#define ONE_QP_PORT SLOW_PORT, .model.link_messages_per_s = 100000
#define HALF_OF_SLOW_PORT "--max-rate 500Mbit"

#define BANDWIDTH_TO_OFF "bandwidth", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF
#define RATE_TO_OFF "message rate", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_OFF
#define ITS_CPU "its CPU", QUANTITY_CLIENT_CPU, QUANTITY_NONE
#define RIVAL_MEDIAN "rival median", QUANTITY_RIVAL_MEDIAN, QUANTITY_RIVAL_MEDIAN_ALONE
#define SLEEPER_MIX                                       \
    MIX("--request write:1M --signal-bytes 32M --events", \
        "--request write:16 --depth 1 --think 100us --events")
#define MIX(...) .detail = (&(const struct tenant_mix){.loads = {__VA_ARGS__}})

/* A pairing lists its applications in the order of this table. */
static const struct application {
    const char *name, *load;
    enum load_class class;
} applications[] = {
    {"latency1", LATENCY_LOAD, CLASS_LATENCY}, {"latency16", LATENCY_LOAD MANY_QPS, CLASS_LATENCY},
    {"rate1", RATE_LOAD, CLASS_RATE},          {"rate16", RATE_LOAD MANY_QPS, CLASS_RATE},
    {"bulk1", BULK_LOAD, CLASS_BULK},          {"bulk16", BULK_LOAD MANY_QPS, CLASS_BULK},
};

/* Every pairing runs under each condition. */
static const struct condition {
    const char *name, *summary;
    enum isolation isolation;
    const char *terms;
    bool has_targets;
} conditions[] = {
    {"off", "unprotected", ISOLATION_OFF, NULL, false},
    {"half-cap", "each capped at half the link", ISOLATION_OFF, HALF_OF_SLOW_PORT, false},
    {"no-waits", "in chunks, without WAITs", ISOLATION_PREEMPT, "--bytes-per-wait none", false},
    {"preempt", "under preempt", ISOLATION_PREEMPT, NULL, true},
    {"window", "under window", ISOLATION_WINDOW, NULL, true},
};

/* These cases run under the conditions that have targets. */
static const struct bench_case other_cases[] = {
    {
        "qps",
        "a rate tenant with 1 QP against one with 16, on a port that one QP can fill",
        {tenants_run_pair, .port = {ONE_QP_PORT}, MIX(RATE_LOAD, RATE_LOAD MANY_QPS)},
        {{"1 QP", QUANTITY_MESSAGE_RATE, QUANTITY_RIVAL_MESSAGE_RATE, {0.9, 1.1}}},
    },
    {
        "twenty",
        "twenty bulk tenants",
        {tenants_run_many, .port = {SLOW_PORT, .link_rate_bps = TESTBED_SLOW_RATE_BPS},
         MIX(BULK_LOAD)},
        {{TOTAL_TO_LINK, {.at_least = 0.95}},
         {"slowest", QUANTITY_BANDWIDTH, QUANTITY_MEAN_BANDWIDTH, {NO_TARGET}}},
    },
    {
        "alone-bulk",
        "a bulk tenant alone, against no gate",
        {tenants_run_alone, .port = {SLOW_PORT}, MIX(BULK_LOAD), .is_compared_with_off = true},
        {{BANDWIDTH_TO_OFF, {.at_least = 0.98}}},
    },
    {
        "alone-rate",
        "a rate tenant alone, against no gate",
        {tenants_run_alone, .port = {SLOW_PORT}, MIX(RATE_LOAD MANY_QPS),
         .is_compared_with_off = true},
        {{RATE_TO_OFF, {.at_least = 0.9}}},
    },
    {
        "alone-threads",
        "a rate tenant with two threads alone, against no gate",
        {tenants_run_alone, .port = {SLOW_PORT}, MIX(RATE_LOAD MANY_QPS " --threads 2"),
         .is_compared_with_off = true},
        {{RATE_TO_OFF, {.at_least = 0.9}}},
    },
    {
        "fast-sleeper",
        "a bulk tenant that sleeps on events, beside a latency tenant at 100Gbit",
        {tenants_run_pair, .port = {FAST_PORT}, SLEEPER_MIX},
        {{BULK_TO_ALONE, {.at_least = 0.95}},
         {ITS_CPU, {.at_most = 0.1}},
         {RIVAL_MEDIAN, {NO_TARGET}}},
    },
    {
        "fast-sleeper-50us",
        "fast-sleeper with a latency target of 50 us",
        {tenants_run_pair, .port = {FAST_PORT, .latency_target_ns = 50 * MICROSECOND}, SLEEPER_MIX},
        {{BULK_TO_ALONE, {NO_TARGET}}, {ITS_CPU, {NO_TARGET}}, {RIVAL_MEDIAN, {NO_TARGET}}},
    },
    {
        "fast-alone-rate",
        "alone-rate on a port as fast as memory, where the CPU is the bottleneck",
        {tenants_run_alone, MIX(SPINNING_RATE_LOAD), .is_compared_with_off = true},
        {{RATE_TO_OFF, {.at_least = 0.9}}},
    },
    {
        "fast-alone-threads",
        "alone-threads on a port as fast as memory",
        {tenants_run_alone, MIX(SPINNING_RATE_LOAD " --qps 2 --threads 2"),
         .is_compared_with_off = true},
        {{RATE_TO_OFF, {.at_least = 0.9}}},
    },
};

#define PAIRINGS (ARRAY_SIZE(applications) * (ARRAY_SIZE(applications) + 1) / 2)

static_assert(ARRAY_SIZE(conditions) * (PAIRINGS + ARRAY_SIZE(other_cases)) <= SUITE_MAX_CASES,
              "raise SUITE_MAX_CASES");

/* The cases, and what they point to. */
static struct bench_case cases[SUITE_MAX_CASES];
static struct {
    char name[48], summary[128];
    struct tenant_mix mix;
    const struct condition *condition;
} details[SUITE_MAX_CASES];

/* The targets of one application's rows beside another application. Most pairings have none. */
static struct target target_of(const struct application *own, const struct application *other,
                               enum quantity figure)
{
    if (own->class == CLASS_LATENCY && other->class == CLASS_BULK)
        return (struct target){.at_most = figure == QUANTITY_P99 ? 3 : 1.5};
    if (own->class == CLASS_BULK && other->class == CLASS_LATENCY)
        return (struct target){.at_least = 0.94};
    if ((own->class == CLASS_RATE && other->class == CLASS_BULK) ||
        (own->class == other->class && own->class != CLASS_LATENCY))
        return (struct target){.at_least = 0.45};
    return (struct target){NO_TARGET};
}

static void fill_rows(struct row_spec *rows, const struct application *const pair[ROLE_COUNT],
                      bool has_targets)
{
    static const struct row_spec by_class[ROLE_COUNT][CLASS_COUNT][2] = {
        [ROLE_LOAD] =
            {
                [CLASS_LATENCY] = {{MEDIAN_TO_ALONE, {0}}, {P99_TO_ALONE, {0}}},
                [CLASS_RATE] = {{"rate", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_ALONE, {0}}},
                [CLASS_BULK] = {{BULK_TO_ALONE, {0}}},
            },
        [ROLE_NEIGHBOUR] =
            {
                [CLASS_LATENCY] = {{RIVAL_MEDIAN, {0}}},
                [CLASS_RATE] = {{"rival rate",
                                 QUANTITY_RIVAL_MESSAGE_RATE,
                                 QUANTITY_RIVAL_MESSAGE_RATE_ALONE,
                                 {0}}},
                [CLASS_BULK] =
                    {{"rival bulk", QUANTITY_RIVAL_BANDWIDTH, QUANTITY_RIVAL_BANDWIDTH_ALONE, {0}}},
            },
    };

    for (enum scenario_role role = 0; role < ROLE_COUNT; role++) {
        const struct row_spec *specs = by_class[role][pair[role]->class];

        for (size_t i = 0; i < ARRAY_SIZE(by_class[0][0]) && specs[i].name; i++, rows++) {
            *rows = specs[i];
            if (has_targets)
                rows->target = target_of(pair[role], pair[!role], rows->figure);
        }
    }
}

static void add_pairing(struct suite *suite, const struct condition *condition,
                        const struct application *first, const struct application *second)
{
    typeof(*details) *detail = &details[suite->count];
    struct bench_case *added = &cases[suite->count++];

    snprintf(detail->name, sizeof(detail->name), "%s-%s-%s", condition->name, first->name,
             second->name);
    snprintf(detail->summary, sizeof(detail->summary), "%s beside %s, %s", first->name,
             second->name, condition->summary);
    detail->mix = (struct tenant_mix){{first->load, second->load}, condition->terms};
    detail->condition = condition;
    *added = (struct bench_case){
        .name = detail->name,
        .summary = detail->summary,
        .scenario = {tenants_run_pair, .port = {condition->isolation, SLOW_PORT},
                     .detail = &detail->mix},
    };
    fill_rows(added->rows, (const struct application *[]){first, second}, condition->has_targets);
}

static void add_other(struct suite *suite, const struct condition *condition,
                      const struct bench_case *other)
{
    char *name = details[suite->count].name;
    struct bench_case *added = &cases[suite->count++];

    snprintf(name, sizeof(details->name), "%s-%s", condition->name, other->name);
    *added = *other;
    added->name = name;
    added->scenario.port.isolation = condition->isolation;
}

/* Returns NULL for a row that belongs to no pairing. */
static const struct condition *condition_of(const struct report_row *row)
{
    for (size_t i = 0; i < SUITE_MAX_CASES; i++) {
        if (strcmp(details[i].name, row->case_name) == 0)
            return details[i].condition;
    }
    return NULL;
}

/* Draws the pairings' rows of one name, with a group of bars for each pairing. */
static void plot_rows(struct report *report, const char *name, const char *title, enum scale scale)
{
    json_t *bars = NULL;

    for (const struct report_row *row = report->rows; row < report->rows + report->row_count;
         row++) {
        const struct condition *condition = condition_of(row);

        if (!condition || strcmp(row->name, name) != 0)
            continue;
        if (!bars)
            bars = plot_add_bars(report, title, (struct axis){"times alone", UNIT_RATIO, scale});
        plot_add_bar(bars, row->case_name + strlen(condition->name) + 1, condition->summary,
                     row_ratio(row));
    }
}

static void add_plots(struct report *report)
{
    plot_rows(report, "median", "The first tenant's median latency", SCALE_DECADES);
    plot_rows(report, "p99", "The first tenant's p99 latency", SCALE_DECADES);
    plot_rows(report, "rate", "The first tenant's message rate", SCALE_LINEAR);
    plot_rows(report, "bulk", "The first tenant's bandwidth", SCALE_LINEAR);
    plot_rows(report, "rival rate", "The second tenant's message rate", SCALE_LINEAR);
    plot_rows(report, "rival bulk", "The second tenant's bandwidth", SCALE_LINEAR);
}

const struct suite *sharing_suite(void)
{
    static struct suite suite;
    const struct application *end = applications + ARRAY_SIZE(applications);

    suite = (struct suite){.cases = cases, .add_plots = add_plots};
    for (const struct application *first = applications; first < end; first++) {
        for (const struct application *second = first; second < end; second++) {
            for (size_t i = 0; i < ARRAY_SIZE(conditions); i++)
                add_pairing(&suite, &conditions[i], first, second);
        }
    }
    for (size_t other = 0; other < ARRAY_SIZE(other_cases); other++) {
        for (size_t i = 0; i < ARRAY_SIZE(conditions); i++) {
            if (conditions[i].has_targets)
                add_other(&suite, &conditions[i], &other_cases[other]);
        }
    }
    return &suite;
}
