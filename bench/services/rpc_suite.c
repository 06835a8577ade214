/* The cases of `fairverbs bench rpc`. */
#include "bench/harness/rows.h"
#include "bench/services/baselines.h"
#include "bench/services/service_pair.h"
#include "bench/services/suites.h"
#include "bench/simulator/rpc_incast.h"
#include "fairverbs/rpc.h"

#define SMALL 32
#define IN_FLIGHT 32

/* Initializers of a struct service_test. SMALL_CALLS leaves `clients` to its user. */
#define SMALL_CALLS(depth_) SERVICE_RPC, SMALL, SMALL, .depth = (depth_)
#define LARGE_REQUESTS SERVICE_RPC, FV_RPC_MAX_SIZE, SMALL, .depth = 2, .clients = 1
#define LARGE_RESPONSES SERVICE_RPC, SMALL, FV_RPC_MAX_SIZE, .depth = 2, .clients = 1

static int round_trip(struct trial *trial)
{
    struct service_result rpc, tcp;
    int error;

    if ((error = baseline_yields(trial)) || (error = baseline_round_trip(trial, SMALL)) ||
        (error = service_pair_run(&trial->testbed, service_test_of(trial), &rpc)) ||
        (error = service_pair_run(
             &trial->testbed, (struct service_test){SERVICE_TCP_ECHO, SMALL, .depth = 1}, &tcp)))
        return error;
    trial->results[QUANTITY_MEDIAN] = rpc.median_ns;
    trial->results[QUANTITY_P99] = rpc.p99_ns;
    trial->results[QUANTITY_TCP_MEDIAN] = tcp.median_ns;
    return 0;
}

static int rate(struct trial *trial)
{
    return service_pair_compare(trial, service_test_of(trial), QUANTITY_MESSAGE_RATE,
                                (struct service_test){SERVICE_RAW_ECHO, SMALL, .depth = IN_FLIGHT},
                                QUANTITY_RAW_MESSAGE_RATE);
}

static int bandwidth(struct trial *trial)
{
    int error = baseline_bandwidth(trial);

    return error
               ? error
               : service_pair_measure_bandwidth(trial, service_test_of(trial), QUANTITY_BANDWIDTH);
}

static int sessions(struct trial *trial)
{
    struct service_test few = service_test_of(trial);

    few.clients = 10;
    return service_pair_compare(trial, service_test_of(trial), QUANTITY_MESSAGE_RATE, few,
                                QUANTITY_FEW_MESSAGE_RATE);
}

static int compare_with_off(struct trial *trial, struct service_test test, enum quantity quantity,
                            enum quantity off_quantity)
{
    struct service_test off = test;

    off.flags = FV_RPC_NO_CONGESTION_CONTROL;
    return service_pair_compare(trial, test, quantity, off, off_quantity);
}

static int control_cost(struct trial *trial)
{
    int error = compare_with_off(trial, (struct service_test){SMALL_CALLS(IN_FLIGHT), .clients = 4},
                                 QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_OFF);

    return error ? error
                 : compare_with_off(trial, (struct service_test){LARGE_REQUESTS},
                                    QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF);
}

static int incast(struct trial *trial)
{
    struct rpc_incast on, off;
    int error;

    if ((error = rpc_incast_run(0, &on)) ||
        (error = rpc_incast_run(FV_RPC_NO_CONGESTION_CONTROL, &off))) {
        log_line("the simulation has failed: %s", fv_rpc_strerror(error));
        return error;
    }
    trial->results[QUANTITY_MEDIAN] = on.median_ns;
    trial->results[QUANTITY_MEDIAN_OFF] = off.median_ns;
    trial->results[QUANTITY_BANDWIDTH] = on.rate_bps;
    trial->results[QUANTITY_BANDWIDTH_OFF] = off.rate_bps;
    return 0;
}

#define TO_RAW_BANDWIDTH "bandwidth", QUANTITY_BANDWIDTH, QUANTITY_RAW_BANDWIDTH
#define LOSSY(rate)                                                               \
    "loss-" #rate, "8 MiB requests, with " #rate " of the packets lost each way", \
    {                                                                             \
        bandwidth, SERVICE_TEST(LARGE_REQUESTS, .loss = (rate))                   \
    }

static const struct bench_case cases[] = {
    {
        "round-trip",
        "32 B calls one at a time, against echoes over raw UD and over loopback TCP",
        {round_trip, SERVICE_TEST(SMALL_CALLS(1), .clients = 1)},
        {{"median", QUANTITY_MEDIAN, QUANTITY_RAW_MEDIAN, {.at_most = 1.3}},
         {"median", QUANTITY_MEDIAN, QUANTITY_TCP_MEDIAN, {.at_most = 0.5}},
         {"p99", QUANTITY_P99, QUANTITY_NONE, {NO_TARGET}},
         {"two bare yields", QUANTITY_YIELD_MEDIAN, QUANTITY_TCP_MEDIAN, {NO_TARGET}}},
    },
    {
        "rate",
        "32 B calls, 32 in flight, against a raw UD echo and UCX's tagged sends over loopback TCP",
        {rate, SERVICE_TEST(SMALL_CALLS(IN_FLIGHT), .clients = 4),
         .peer = {"tag_bw", UCX_LOOPBACK_TCP, SMALL, 300000}},
        {{"calls", QUANTITY_MESSAGE_RATE, QUANTITY_RAW_MESSAGE_RATE, {.at_least = 0.6}},
         {"calls", QUANTITY_MESSAGE_RATE, QUANTITY_PEER_MESSAGE_RATE, {.at_least = 10}}},
    },
    {
        "large-requests",
        "8 MiB requests, against ib_send_bw over UD",
        {bandwidth, SERVICE_TEST(LARGE_REQUESTS)},
        {{TO_RAW_BANDWIDTH, {.at_least = 0.6}}},
    },
    {
        "large-responses",
        "8 MiB responses, against ib_send_bw over UD",
        {bandwidth, SERVICE_TEST(LARGE_RESPONSES)},
        {{TO_RAW_BANDWIDTH, {.at_least = 0.6}}},
    },
    {LOSSY(1e-5), {{TO_RAW_BANDWIDTH, {NO_TARGET}}}},
    {LOSSY(1e-4), {{TO_RAW_BANDWIDTH, {NO_TARGET}}}},
    {LOSSY(1e-3), {{TO_RAW_BANDWIDTH, {NO_TARGET}}}},
    {LOSSY(1e-2), {{TO_RAW_BANDWIDTH, {NO_TARGET}}}},
    {
        "sessions",
        "32 B calls, 32 in flight, on each of 20,000 sessions in turn, against on 10",
        {sessions, SERVICE_TEST(SMALL_CALLS(IN_FLIGHT), .clients = 20000)},
        {{"calls", QUANTITY_MESSAGE_RATE, QUANTITY_FEW_MESSAGE_RATE, {.at_least = 0.8}}},
    },
    {
        "control-cost",
        "small calls and large requests with congestion control, against with it off",
        {.experiment = control_cost},
        {{"calls", QUANTITY_MESSAGE_RATE, QUANTITY_MESSAGE_RATE_OFF, {.at_least = 0.9}},
         {"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF, {.at_least = 0.9}}},
    },
    {
        "simulated-incast",
        "50 clients of one server on a simulated 25 Gb/s switch, against with control off",
        {.experiment = incast},
        {{"median round trip", QUANTITY_MEDIAN, QUANTITY_MEDIAN_OFF, {.at_most = 1.0 / 3}},
         {"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF, {NO_TARGET}}},
    },
};

const struct suite rpc_suite = {.cases = cases, .count = ARRAY_SIZE(cases)};
