#include "bench/services/baselines.h"

#include <errno.h>
#include <math.h>

#include "base/os/self.h"
#include "bench/services/service_pair.h"
#include "cipher/aes.h"
#include "services/datagram/packet_io.h"

static int start(struct trial *trial, const struct workload *workload)
{
    int error = perftest_require(workload);

    return error ? error : perftest_start(&trial->runs[ROLE_LOAD], &trial->testbed, workload);
}

int baseline_round_trip(struct trial *trial, uint32_t size_bytes)
{
    struct workload stock = {"ib_send_lat", "UD", size_bytes, .iterations = 100000};
    struct service_test own = {SERVICE_RAW_ECHO, size_bytes, .depth = 1};
    struct perftest_latency latency;
    struct service_result result;
    int error;

    if ((error = start(trial, &stock)) ||
        (error = perftest_finish_latency(&trial->runs[ROLE_LOAD], &latency)) ||
        (error = service_pair_run(&trial->testbed, own, &result)))
        return error;
    trial->results[QUANTITY_RAW_MEDIAN] = fmin(2 * latency.median_ns, result.median_ns);
    return 0;
}

int baseline_bandwidth(struct trial *trial)
{
    struct workload stock = {"ib_send_bw", "UD", MAX_MTU_BYTES, .duration_s = 1};
    double per_s;
    int error;

    if ((error = start(trial, &stock)) ||
        (error = perftest_finish_bandwidth(&trial->runs[ROLE_LOAD], &per_s)))
        return error;
    trial->results[QUANTITY_RAW_BANDWIDTH] = per_s * 8 * MAX_MTU_BYTES;
    return 0;
}

int baseline_cipher(struct trial *trial)
{
    static uint8_t text[MAX_MTU_BYTES], sealed[MAX_MTU_BYTES];
    struct gcm *gcm = gcm_create(AES_128_KEY_BYTES);
    struct gcm_message message = {.from = text, sealed, sizeof(text)};
    bool works = gcm && gcm_set_key(gcm, text);
    uint64_t start_ns = clock_now_ns(), span_ns = 0;

    for (uint8_t tag[AES_BLOCK_BYTES]; works && span_ns < SECOND / 4;
         span_ns = clock_now_ns() - start_ns) {
        do
            works &= gcm_seal(gcm, &message, tag);
        while (++message.nonce % 256);
    }
    gcm_destroy(gcm);
    if (!works) {
        log_line("cannot encrypt: %s", aes_failure_cause);
        return -EIO;
    }
    trial->results[QUANTITY_CIPHER_BANDWIDTH] = 8.0 * SECOND * sizeof(text) *
                                                (double)message.nonce / (double)span_ns /
                                                (self_count_cores() > 2 ? 1 : 2);
    return 0;
}
