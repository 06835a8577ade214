#include "tools/services/baselines.h"

#include <math.h>

#include "services/datagram/carrier.h"
#include "tools/services/duet.h"

static int start(struct trial *trial, const struct workload *workload)
{
    int error = perftest_require(workload);

    return error ? error : perftest_start(&trial->runs[ROLE_LOAD], &trial->testbed, workload);
}

int baseline_round_trip(struct trial *trial, uint32_t size_bytes)
{
    struct workload stock = {"ib_send_lat", "UD", size_bytes, .iterations = 100000};
    struct script own = {PLAY_RAW_ECHO, size_bytes, .depth = 1};
    struct latency latency;
    struct score score;
    int error;

    if ((error = start(trial, &stock)) ||
        (error = perftest_finish_latency(&trial->runs[ROLE_LOAD], &latency)) ||
        (error = duet_run(&trial->testbed, own, &score)))
        return error;
    trial->found[QUANTITY_RAW_MEDIAN] = fmin(2 * latency.median_ns, score.median_ns);
    return 0;
}

int baseline_bandwidth(struct trial *trial)
{
    struct workload stock = {"ib_send_bw", "UD", MOST_MTU_BYTES, .duration_s = 1};
    double per_s;
    int error;

    if ((error = start(trial, &stock)) ||
        (error = perftest_finish_bandwidth(&trial->runs[ROLE_LOAD], &per_s)))
        return error;
    trial->found[QUANTITY_RAW_BANDWIDTH] = per_s * 8 * MOST_MTU_BYTES;
    return 0;
}
