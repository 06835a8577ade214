/* The cases of `fairverbs bench rma`. */
#include <math.h>

#include "bench/harness/rows.h"
#include "bench/services/baselines.h"
#include "bench/services/service_pair.h"
#include "bench/services/suites.h"
#include "bench/simulator/rma_incast.h"
#include "fairverbs/rma.h"

#define SMALL 64
/* The goal for bulk transfers is the lower of this rate and this share of raw UD's rate. */
#define GOAL_BPS 20e9
#define GOAL_SHARE 0.7

/* Initializers of a struct service_test. */
#define BULK_READS SERVICE_RMA, .response_bytes = MIB, .depth = 2
#define BULK_WRITES SERVICE_RMA, .request_bytes = MIB, .depth = 2
#define SMALL_READS(depth_) SERVICE_RMA, .response_bytes = SMALL, .depth = (depth_)

static int bandwidth(struct trial *trial)
{
    int error;

    if ((error = baseline_cipher(trial)) || (error = baseline_bandwidth(trial)))
        return error;
    trial->results[QUANTITY_GOAL_BANDWIDTH] =
        fmin(GOAL_BPS, GOAL_SHARE * trial->results[QUANTITY_RAW_BANDWIDTH]);
    return service_pair_measure_bandwidth(trial, service_test_of(trial), QUANTITY_BANDWIDTH);
}

static int round_trip(struct trial *trial)
{
    struct service_result alone, beside;
    int error;

    if ((error = baseline_round_trip(trial, SMALL)) ||
        (error =
             service_pair_run(&trial->testbed, (struct service_test){SMALL_READS(1)}, &alone)) ||
        (error = service_pair_run(&trial->testbed,
                                  (struct service_test){SMALL_READS(1), .is_beside_bulk = true},
                                  &beside)))
        return error;
    trial->results[QUANTITY_MEDIAN_ALONE] = alone.median_ns;
    trial->results[QUANTITY_P99_ALONE] = alone.p99_ns;
    trial->results[QUANTITY_MEDIAN] = beside.median_ns;
    trial->results[QUANTITY_P99] = beside.p99_ns;
    return 0;
}

static int clients(struct trial *trial)
{
    struct service_result few, many;
    int error;

    if ((error =
             service_pair_measure_rate(trial, (struct service_test){SMALL_READS(32), .clients = 1},
                                       QUANTITY_ONE_MESSAGE_RATE)) ||
        (error = service_pair_run(&trial->testbed,
                                  (struct service_test){SMALL_READS(32), .clients = 10}, &few)) ||
        (error = service_pair_run(&trial->testbed,
                                  (struct service_test){SMALL_READS(32), .clients = 10000}, &many)))
        return error;
    trial->results[QUANTITY_FEW_MESSAGE_RATE] = few.per_s;
    trial->results[QUANTITY_FEW_SERVER_MEMORY] = few.server_bytes;
    trial->results[QUANTITY_MESSAGE_RATE] = many.per_s;
    trial->results[QUANTITY_SERVER_MEMORY] = many.server_bytes;
    return 0;
}

static int rotation(struct trial *trial)
{
    int error = service_pair_measure_bandwidth(trial, (struct service_test){BULK_READS},
                                               QUANTITY_BANDWIDTH_OFF);

    return error ? error
                 : service_pair_measure_bandwidth(
                       trial, (struct service_test){BULK_READS, .rekeys_per_s = 10},
                       QUANTITY_BANDWIDTH);
}

static int incast(struct trial *trial)
{
    struct rma_incast figures;
    int error =
        rma_incast_run(service_test_of(trial).request_bytes ? FV_RMA_WRITE : FV_RMA_READ, &figures);

    if (error) {
        log_line("the simulation has failed: %s", fv_rma_strerror(error));
        return error;
    }
    trial->results[QUANTITY_DELIVERED] = figures.delivered;
    trial->results[QUANTITY_FAIRNESS] = figures.fairness;
    trial->results[QUANTITY_BANDWIDTH] = figures.rate_bps;
    return 0;
}

// clang-format off
#define BANDWIDTH_ROWS \
    {{"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_GOAL_BANDWIDTH, {.at_least = 1}}, \
     {"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_RAW_BANDWIDTH, {NO_TARGET}}, \
     {"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_CIPHER_BANDWIDTH, {.at_least = 0.6}}}
#define INCAST_ROWS \
    {{"data not dropped", QUANTITY_DELIVERED, QUANTITY_NONE, {.at_least = 1}}, \
     {"Jain's index", QUANTITY_FAIRNESS, QUANTITY_NONE, {.at_least = 0.95}}, \
     {"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_NONE, {NO_TARGET}}}
// clang-format on

static const struct bench_case cases[] = {
    {
        "reads",
        "1 MiB reads, against the lower of 20 Gb/s and 0.7 of raw UD; against raw UD; and against "
        "one core's AES-GCM, halved if both ends share a core",
        {bandwidth, SERVICE_TEST(BULK_READS)},
        BANDWIDTH_ROWS,
    },
    {
        "writes",
        "1 MiB writes, against the same",
        {bandwidth, SERVICE_TEST(BULK_WRITES)},
        BANDWIDTH_ROWS,
    },
    {
        "round-trip",
        "64 B reads one at a time, against a raw UD echo; then beside bulk reads of a lower class",
        {.experiment = round_trip},
        {{"median", QUANTITY_MEDIAN_ALONE, QUANTITY_RAW_MEDIAN, {.at_most = 2}},
         {"median beside bulk", QUANTITY_MEDIAN, QUANTITY_MEDIAN_ALONE, {NO_TARGET}},
         {"p99 beside bulk", QUANTITY_P99, QUANTITY_P99_ALONE, {.at_most = 3}}},
    },
    {
        "clients",
        "64 B reads, 32 in flight, from each of 10,000 clients in turn, against from 10 and from 1",
        {.experiment = clients},
        {{"reads", QUANTITY_MESSAGE_RATE, QUANTITY_FEW_MESSAGE_RATE, {.at_least = 0.8}},
         {"reads", QUANTITY_MESSAGE_RATE, QUANTITY_ONE_MESSAGE_RATE, {NO_TARGET}},
         /* Two runs of one program differ by a few pages. */
         {"target's memory",
          QUANTITY_SERVER_MEMORY,
          QUANTITY_FEW_SERVER_MEMORY,
          {.at_most = 1.02}}},
    },
    {
        "rotation",
        "1 MiB reads, of which none may fail, with ten rekeys a second, against with none",
        {.experiment = rotation},
        {{"bandwidth", QUANTITY_BANDWIDTH, QUANTITY_BANDWIDTH_OFF, {.at_least = 0.95}}},
    },
    {
        "simulated-read-incast",
        "one reader of 64 targets, on a simulated 25 Gb/s switch with queues of 640 KiB",
        {incast, SERVICE_TEST(BULK_READS)},
        INCAST_ROWS,
    },
    {
        "simulated-write-incast",
        "64 writers to one target, on the same",
        {incast, SERVICE_TEST(BULK_WRITES)},
        INCAST_ROWS,
    },
};

const struct suite rma_suite = {.cases = cases, .count = ARRAY_SIZE(cases)};
