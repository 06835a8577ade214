#include "bench/services/baselines.h"

#include <errno.h>
#include <math.h>
#include <openssl/evp.h>

#include "base/os/self.h"
#include "bench/services/service_pair.h"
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
    static uint8_t block[4 * KIB];
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool works = context && EVP_EncryptInit_ex2(context, EVP_aes_128_gcm(), block, block, NULL);
    uint64_t start_ns = clock_now_ns(), span_ns = 0, count = 0;

    for (int size; works && span_ns < SECOND / 2; span_ns = clock_now_ns() - start_ns) {
        do
            works &= EVP_EncryptUpdate(context, block, &size, block, sizeof(block));
        while (++count % 256);
    }
    EVP_CIPHER_CTX_free(context);
    if (!works) {
        log_line("OpenSSL has no AES-128-GCM");
        return -EIO;
    }
    trial->results[QUANTITY_CIPHER_BANDWIDTH] = 8.0 * SECOND * sizeof(block) * (double)count /
                                                (double)span_ns / (self_count_cores() > 2 ? 1 : 2);
    return 0;
}
