#include "bench/suites/device.h"

#include <assert.h>

#include "bench/harness/rows.h"
#include "bench/suites/experiments.h"
#include "bench/suites/gate_cases.h"
#include "bench/suites/workloads.h"

/* The counts make each UCX test last about a second. */
#define UCX_BULK(test) test, UCX_SHARED_MEMORY, MIB, 30000
#define UCX_RATE "tag_bw", UCX_SHARED_MEMORY, 16, 20000000
#define UCX_LATENCY "tag_lat", UCX_LOOPBACK_TCP, 16, 100000

/* A row's figure and baseline. */
#define BANDWIDTH_TO_UCX "bandwidth", QUANTITY_BANDWIDTH, QUANTITY_PEER_BANDWIDTH
#define RATE_TO_UCX "message rate", QUANTITY_MESSAGE_RATE, QUANTITY_PEER_MESSAGE_RATE
#define MEDIAN_TO_UCX "median", QUANTITY_MEDIAN, QUANTITY_PEER_MEDIAN
#define CALLS_PER_REQUEST "calls/request", QUANTITY_DAEMON_SYSTEM_CALLS, QUANTITY_NONE

static const struct bench_case engine_cases[] = {
    {
        "write-bw",
        "1 MiB WRITEs, against UCX's put over shared memory",
        {experiment_bandwidth, .load = {BULK("write")}, .peer = {UCX_BULK("ucp_put_bw")}},
        {{BANDWIDTH_TO_UCX, {.at_least = 0.85}}},
    },
    {
        "write-rate",
        "16 B WRITEs in lists of 32, against UCX's tagged sends over shared memory",
        {experiment_bandwidth, .load = {RATE("write")}, .peer = {UCX_RATE}},
        {{RATE_TO_UCX, {.at_least = 2}}},
    },
    {
        "send-lat",
        "16 B SENDs, one way, against UCX over loopback TCP",
        {experiment_latency, .probe = {LATENCY("send")}, .peer = {UCX_LATENCY}},
        {{MEDIAN_TO_UCX, {.at_most = 0.5}}},
    },
    {
        "read-bw",
        "1 MiB READs, against UCX's get over shared memory",
        {experiment_bandwidth, .load = {BULK("read")}, .peer = {UCX_BULK("ucp_get")}},
        {{BANDWIDTH_TO_UCX, {NO_TARGET}}},
    },
    {
        "send-bw",
        "1 MiB SENDs, against UCX's tagged sends over shared memory",
        {experiment_bandwidth, .load = {BULK("send")}, .peer = {UCX_BULK("tag_bw")}},
        {{BANDWIDTH_TO_UCX, {NO_TARGET}}},
    },
    {
        "write-rate-put",
        "write-rate against the same operation, UCX's put, which over shared memory is a plain "
        "store",
        {experiment_bandwidth, .load = {RATE("write")},
         .peer = {"ucp_put_bw", UCX_SHARED_MEMORY, 16, 50000000}},
        {{RATE_TO_UCX, {NO_TARGET}}},
    },
    {
        "send-rate",
        "16 B SENDs in lists of 32, against UCX's tagged sends over shared memory",
        {experiment_bandwidth, .load = {RATE("send")}, .peer = {UCX_RATE}},
        {{RATE_TO_UCX, {NO_TARGET}}},
    },
    {
        "send-lat-shm",
        "send-lat against UCX over shared memory, where each end has a core",
        {experiment_latency, .probe = {LATENCY("send")},
         .peer = {"tag_lat", UCX_SHARED_MEMORY, 16, 1000000}},
        {{MEDIAN_TO_UCX, {NO_TARGET}}},
    },
    {
        "staged-write-bw",
        "write-bw with no memory moved",
        {experiment_bandwidth, .load = {BULK("write"), .is_staged = true},
         .peer = {UCX_BULK("ucp_put_bw")}},
        {{BANDWIDTH_TO_UCX, {NO_TARGET}}},
    },
    {
        "staged-write-rate",
        "write-rate with no memory moved",
        {experiment_bandwidth, .load = {RATE("write"), .is_staged = true}, .peer = {UCX_RATE}},
        {{RATE_TO_UCX, {NO_TARGET}}},
    },
    {
        "staged-send-lat",
        "send-lat with no memory moved",
        {experiment_latency, .probe = {SLOW_LATENCY("send"), .is_staged = true},
         .peer = {UCX_LATENCY}},
        {{MEDIAN_TO_UCX, {NO_TARGET}}},
    },
    {
        "ud-lat",
        "16 B datagrams, one way",
        {experiment_latency, .probe = {LATENCY("send"), .transport = "UD"}},
        {{"median", QUANTITY_MEDIAN, QUANTITY_NONE, {NO_TARGET}}},
    },
    {
        "ud-rate",
        "16 B datagrams in lists of 32",
        {experiment_bandwidth, .load = {RATE("send"), .transport = "UD"}},
        {{"message rate", QUANTITY_MESSAGE_RATE, QUANTITY_NONE, {NO_TARGET}}},
    },
    {
        "ud-bw",
        "4 KiB datagrams",
        {experiment_bandwidth,
         .load = {.program = "ib_send_bw", .transport = "UD", .size_bytes = 4 * KIB}},
        {{"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_NONE, {NO_TARGET}}},
    },
    {
        "atomic-lat",
        "fetch-and-add, there and back",
        {experiment_latency, .probe = {.program = "ib_atomic_lat", .iterations = 200000}},
        {{"median", QUANTITY_MEDIAN, QUANTITY_NONE, {NO_TARGET}}},
    },
    {
        "atomic-rate",
        "fetch-and-add in lists of 32",
        {experiment_bandwidth, .load = {.program = "ib_atomic_bw", .list_length = 32}},
        {{"message rate", QUANTITY_MESSAGE_RATE, QUANTITY_NONE, {NO_TARGET}}},
    },
    {
        "ucx-lat",
        "UCX's 16 B tagged sends, one way: over the device against over loopback TCP",
        {experiment_ucx, .peer = {UCX_LATENCY}},
        {{MEDIAN_TO_UCX, {.at_most = 1}}},
    },
    {
        "ucx-rate",
        "UCX's 16 B tagged sends: over the device against over loopback TCP",
        {experiment_ucx, .peer = {"tag_bw", UCX_LOOPBACK_TCP, 16, 500000}},
        {{RATE_TO_UCX, {.at_least = 1}}},
    },
    {
        "ucx-bw",
        "UCX's 1 MiB tagged sends: over the device against over loopback TCP",
        {experiment_ucx, .peer = {"tag_bw", UCX_LOOPBACK_TCP, MIB, 5000}},
        {{BANDWIDTH_TO_UCX, {.at_least = 1}}},
    },
    {
        "send-lat-bulk",
        "16 B SEND latency beside 1 MiB WRITEs, each against itself alone",
        {experiment_latency_beside_load, .port = {.isolation = ISOLATION_ENGINE},
         .load = {BULK("write")}, .probe = {LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {.at_most = 2}},
         {P99_TO_ALONE, {.at_most = 4}},
         {BULK_TO_ALONE, {.at_least = 0.9}}},
    },
    {
        "write-lat-bulk",
        "16 B WRITE latency beside 1 MiB WRITEs, each against itself alone",
        {experiment_latency_beside_load, .port = {.isolation = ISOLATION_ENGINE},
         .load = {BULK("write")}, .probe = {LATENCY("write")}},
        {{MEDIAN_TO_ALONE, {.at_most = 2}},
         {P99_TO_ALONE, {.at_most = 10}},
         {BULK_TO_ALONE, {.at_least = 0.85}}},
    },
    {
        "send-lat-bulk-off",
        "send-lat-bulk with isolation off",
        {experiment_latency_beside_load, .port = {.isolation = ISOLATION_OFF},
         .load = {BULK("write")}, .probe = {SLOW_LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {NO_TARGET}}, {P99_TO_ALONE, {NO_TARGET}}, {BULK_TO_ALONE, {NO_TARGET}}},
    },
    {
        "write-lat-bulk-off",
        "write-lat-bulk with isolation off",
        {experiment_latency_beside_load, .port = {.isolation = ISOLATION_OFF},
         .load = {BULK("write")}, .probe = {SLOW_LATENCY("write")}},
        {{MEDIAN_TO_ALONE, {NO_TARGET}}, {P99_TO_ALONE, {NO_TARGET}}, {BULK_TO_ALONE, {NO_TARGET}}},
    },
    {
        "slow-lat-bulk",
        "send-lat-bulk on the profile " TESTBED_SLOW_PROFILE,
        {experiment_latency_beside_load, .port = {SLOW_PORT(ISOLATION_ENGINE)},
         .load = {BULK("write")}, .probe = {MODELLED_LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {.at_most = 1.25}},
         {P99_TO_ALONE, {.at_most = 2}},
         {BULK_TO_ALONE, {.at_least = 0.95}}},
    },
    {
        "slow-lat-bulk-off",
        "slow-lat-bulk with isolation off",
        {experiment_latency_beside_load, .port = {SLOW_PORT(ISOLATION_OFF)},
         .load = {BULK("write")}, .probe = {MODELLED_SLOW_LATENCY("send")}},
        {{MEDIAN_TO_ALONE, {NO_TARGET}}, {P99_TO_ALONE, {NO_TARGET}}, {BULK_TO_ALONE, {NO_TARGET}}},
    },
    {
        "qps",
        "1 MiB WRITEs on a 40Gbit port: a tenant with 1 QP against one with 16",
        {experiment_share, .port = {ISOLATION_ENGINE, 40 * GBIT}, .load = {BULK("write"), .qps = 1},
         .rival = {BULK("write"), .qps = 16}},
        {{SHARE_TO_RIVAL("1 QP"), {0.95, 1.05}}, {TOTAL_TO_LINK, {.at_least = 0.95}}},
    },
    {
        "qps-off",
        "qps with isolation off",
        {experiment_share, .port = {ISOLATION_OFF, 40 * GBIT}, .load = {BULK("write"), .qps = 1},
         .rival = {BULK("write"), .qps = 16}},
        {{SHARE_TO_RIVAL("1 QP"), {NO_TARGET}}, {TOTAL_TO_LINK, {NO_TARGET}}},
    },
    {
        "weights",
        "1 MiB WRITEs on a 40Gbit port: a tenant of weight 3 against one of weight 1",
        {experiment_share, .port = {ISOLATION_ENGINE, 40 * GBIT},
         .load = {BULK("write"), .weight = 3}, .rival = {BULK("write"), .weight = 1}},
        {{SHARE_TO_RIVAL("weight 3"), {2.7, 3.3}}, {TOTAL_TO_LINK, {.at_least = 0.95}}},
    },
    {
        "hand-over",
        "how soon a tenant has all of a 40Gbit port after the other is killed",
        {experiment_hand_over, .port = {ISOLATION_ENGINE, 40 * GBIT}, .load = {BULK("write")},
         .rival = {BULK("write")}},
        {{"time", QUANTITY_HAND_OVER, QUANTITY_NONE, {.at_most = 10 * MILLISECOND}}},
    },
    {
        "calls-bw",
        "the daemon's system calls for each request of write-bw",
        {experiment_system_calls, .load = {BULK("write")}},
        {{CALLS_PER_REQUEST, {NO_TARGET}}},
    },
    {
        "calls-rate",
        "the daemon's system calls for each request of write-rate",
        {experiment_system_calls, .load = {RATE("write")}},
        {{CALLS_PER_REQUEST, {NO_TARGET}}},
    },
    {
        "idle",
        "what the daemon uses once its tenants have left",
        {experiment_idle, .load = {BULK("write")}},
        {{"CPU", QUANTITY_DAEMON_CPU, QUANTITY_NONE, {.at_most = 0.01}},
         {"memory", QUANTITY_DAEMON_MEMORY, QUANTITY_NONE, {.at_most = 20 * MIB}}},
    },
};

static_assert(ARRAY_SIZE(engine_cases) + GATE_MAX_CASES <= SUITE_MAX_CASES,
              "raise SUITE_MAX_CASES");

const struct suite *device_suite(void)
{
    static struct bench_case cases[SUITE_MAX_CASES];
    static struct suite suite = {.cases = cases};

    memcpy(cases, engine_cases, sizeof(engine_cases));
    suite.count = ARRAY_SIZE(engine_cases) + gate_cases_list(&cases[ARRAY_SIZE(engine_cases)]);
    return &suite;
}
