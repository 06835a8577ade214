#include "bench/suites/gate_cases.h"

#include <assert.h>
#include <stdio.h>

#include "bench/harness/rows.h"
#include "bench/suites/experiments.h"
#include "bench/suites/workloads.h"

#define LINK_RATE_BPS (100 * GBIT)
#define LINK .link_rate_bps = LINK_RATE_BPS

/*
 * If both ends are one tenant, the gate sees it as alone on the port, and the baseline is unshaped.
 */
#define ONE_TENANT .is_one_tenant = true
/* perftest accepts no duration with events. This many messages of 1 MiB fill the link for 17 s. */
#define EVENT_DRIVEN .uses_events = true, .iterations = 200000
#define HALF_CAPPED .max_rate_bps = (LINK_RATE_BPS / 2)

#define RATE_TO_ALONE "message rate", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_ALONE
#define RATE_TO_RIVAL "1 QP", QUANTITY_MESSAGE_RATE, QUANTITY_RIVAL_MESSAGE_RATE
#define BULK_TO_LINK "bulk", QUANTITY_BANDWIDTH, QUANTITY_LINK_RATE
#define RIVAL_TO_LINK "bulk", QUANTITY_RIVAL_BANDWIDTH, QUANTITY_LINK_RATE
#define BANDWIDTH_TO_OFF "bandwidth", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF

#define EVENLY .at_least = 0.9, .at_most = 1.1

static const enum isolation modes[] = {ISOLATION_PREEMPT, ISOLATION_WINDOW};

/* Each case runs in every mode, under the name MODE-NAME. */
static const struct bench_case in_each_mode[] = {
    {
        "lat-write",
        "16 B SEND latency beside 1 MiB WRITEs at 100Gbit, each against itself alone",
        {experiment_latency_beside_load, .port = {LINK}, .load = {BULK("write"), ONE_TENANT},
         .probe = {LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {.at_most = 2.5}},
         {P99_TO_ALONE, {.at_most = 5}},
         {BULK_TO_ALONE, {.at_least = 0.85}}},
    },
    {
        "lat-read",
        "16 B SEND latency beside 1 MiB READs at 100Gbit, each against itself alone",
        {experiment_latency_beside_load, .port = {LINK}, .load = {BULK("read"), ONE_TENANT},
         .probe = {LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {.at_most = 2.5}},
         {P99_TO_ALONE, {.at_most = 5}},
         {BULK_TO_ALONE, {.at_least = 0.85}}},
    },
    {
        "rate-write",
        "16 B WRITEs beside 1 MiB WRITEs at 100Gbit, against their rate alone",
        {experiment_load_beside_rival, .port = {LINK}, .load = {RATE("write"), ONE_TENANT},
         .rival = {BULK("write")}},
        {{RATE_TO_ALONE, {.at_least = 0.45}}, {RIVAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "rate-read",
        "16 B READs beside 1 MiB READs at 100Gbit, against their rate alone",
        {experiment_load_beside_rival, .port = {LINK}, .load = {RATE("read"), ONE_TENANT},
         .rival = {BULK("read")}},
        {{RATE_TO_ALONE, {.at_least = 0.45}}, {RIVAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "qps-bulk-write",
        "1 MiB WRITEs at 100Gbit: a tenant with 1 QP against one with 16",
        {experiment_share, .port = {LINK}, .load = {BULK("write"), .qps = 1},
         .rival = {BULK("write"), .qps = 16}},
        {{SHARE_TO_RIVAL("1 QP"), {EVENLY}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "qps-bulk-read",
        "1 MiB READs at 100Gbit: a tenant with 1 QP against one with 16",
        {experiment_share, .port = {LINK}, .load = {BULK("read"), .qps = 1},
         .rival = {BULK("read"), .qps = 16}},
        {{SHARE_TO_RIVAL("1 QP"), {EVENLY}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "qps-rate-write",
        "16 B WRITEs at 100Gbit: a tenant with 1 QP against one with 16",
        {experiment_share, .port = {LINK}, .load = {RATE("write"), .qps = 1},
         .rival = {RATE("write"), .qps = 16}},
        {{RATE_TO_RIVAL, {EVENLY}}},
    },
    {
        "qps-rate-read",
        "16 B READs at 100Gbit: a tenant with 1 QP against one with 16",
        {experiment_share, .port = {LINK}, .load = {RATE("read"), .qps = 1},
         .rival = {RATE("read"), .qps = 16}},
        {{RATE_TO_RIVAL, {EVENLY}}},
    },
    {
        "weights",
        "1 MiB WRITEs at 100Gbit: a tenant of weight 3 against one of weight 1",
        {experiment_share, .port = {LINK}, .load = {BULK("write"), .weight = 3},
         .rival = {BULK("write"), .weight = 1}},
        {{SHARE_TO_RIVAL("weight 3"), {2.7, 3.3}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "twenty",
        "twenty tenants' 1 MiB WRITEs at 100Gbit",
        {experiment_many_tenants, .port = {LINK}, .load = {BULK("write"), ONE_TENANT}},
        {{TOTAL_TO_LINK, {.at_least = 0.9}},
         {"slowest", QUANTITY_BANDWIDTH, QUANTITY_MEAN_BANDWIDTH, {NO_TARGET}}},
    },
    {
        "alone-bw",
        "write-bw for a tenant that is alone, against isolation off",
        {experiment_bandwidth, .load = {BULK("write"), ONE_TENANT}, .is_compared_with_off = true},
        {{BANDWIDTH_TO_OFF, {.at_least = 0.97}}},
    },
    {
        "alone-rate",
        "write-rate for a tenant that is alone, against isolation off",
        {experiment_bandwidth, .load = {RATE("write"), ONE_TENANT}, .is_compared_with_off = true},
        {{"message rate", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_OFF, {.at_least = 0.97}}},
    },
    {
        /*
         * A polling client uses a whole core whatever the gate does, so this client sleeps on
         * events, which perftest allows for READ but not for WRITE. Its idle server is declared a
         * latency tenant, which makes the gate split the READs. The engine spins while the link is
         * busy, so only the last row shows the governor's cost.
         */
        "cpu",
        "the CPU that shaping event-driven 1 MiB READs at 100Gbit takes, against isolation off",
        {experiment_cpu, .port = {LINK},
         .load = {BULK("read"), EVENT_DRIVEN, .server_class = CLASS_LATENCY},
         .is_compared_with_off = true},
        {{BANDWIDTH_TO_OFF, {NO_TARGET}},
         {"client", QUANTITY_CLIENT_CPU, QUANTITY_CLIENT_CPU_OFF, {NO_TARGET}},
         {"daemon", QUANTITY_DAEMON_CPU, QUANTITY_DAEMON_CPU_OFF, {NO_TARGET}},
         {"epochs only", QUANTITY_EPOCH_CPU, QUANTITY_NONE, {NO_TARGET}}},
    },
};

static const struct bench_case comparisons[] = {
    {
        "no-waits-lat-write",
        "preempt-lat-write with chunks but no WAITs",
        {experiment_latency_beside_load, .port = {ISOLATION_PREEMPT, LINK},
         .load = {BULK("write"), ONE_TENANT, .has_no_waits = true}, .probe = {LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {NO_TARGET}}, {P99_TO_ALONE, {NO_TARGET}}, {BULK_TO_ALONE, {NO_TARGET}}},
    },
    {
        "no-waits-rate-write",
        "preempt-rate-write with chunks but no WAITs",
        {experiment_load_beside_rival, .port = {ISOLATION_PREEMPT, LINK},
         .load = {RATE("write"), ONE_TENANT}, .rival = {BULK("write"), .has_no_waits = true}},
        {{RATE_TO_ALONE, {NO_TARGET}}, {RIVAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "half-cap-lat-write",
        "preempt-lat-write with isolation off, and the bulk tenant capped at half the port",
        {experiment_latency_beside_load, .port = {ISOLATION_OFF, LINK},
         .load = {BULK("write"), ONE_TENANT, HALF_CAPPED}, .probe = {SLOW_LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {NO_TARGET}}, {P99_TO_ALONE, {NO_TARGET}}, {BULK_TO_LINK, {NO_TARGET}}},
    },
    {
        "half-cap-rate-write",
        "preempt-rate-write with isolation off, and the bulk tenant capped at half the port",
        {experiment_load_beside_rival, .port = {ISOLATION_OFF, LINK},
         .load = {RATE("write"), ONE_TENANT}, .rival = {BULK("write"), HALF_CAPPED}},
        {{RATE_TO_ALONE, {NO_TARGET}}, {RIVAL_TO_LINK, {NO_TARGET}}},
    },
};

static_assert(ARRAY_SIZE(modes) * ARRAY_SIZE(in_each_mode) + ARRAY_SIZE(comparisons) <=
                  GATE_MAX_CASES,
              "raise GATE_MAX_CASES");

size_t gate_cases_list(struct bench_case *cases)
{
    static char names[GATE_MAX_CASES][32];
    size_t count = 0;

    for (size_t mode = 0; mode < ARRAY_SIZE(modes); mode++) {
        for (size_t i = 0; i < ARRAY_SIZE(in_each_mode); i++, count++) {
            snprintf(names[count], sizeof(names[count]), "%s-%s", isolation_name(modes[mode]),
                     in_each_mode[i].name);
            cases[count] = in_each_mode[i];
            cases[count].name = names[count];
            cases[count].scenario.port.isolation = modes[mode];
        }
    }
    memcpy(&cases[count], comparisons, sizeof(comparisons));
    return count + ARRAY_SIZE(comparisons);
}
