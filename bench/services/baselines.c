#include "bench/services/baselines.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/self.h"
#include "bench/services/service_pair.h"
#include "cipher/aes.h"
#include "services/datagram/packet_io.h"

#define YIELD_ROUND_TRIPS 20000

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

struct yield_exchange {
    _Atomic uint32_t turn;
    struct histogram round_trips;
};

/* Each end has its own session, as a benchmark's ends have. An end that is left alone times out. */
static _Noreturn void take_turns(struct yield_exchange *exchange, uint32_t end, int core)
{
    uint64_t last_ns = clock_now_ns();
    cpu_set_t cores = {0};

    alarm(CHILD_TIMEOUT_NS / SECOND);
    CPU_SET(core, &cores);
    if (setsid() < 0 || sched_setaffinity(0, sizeof(cores), &cores))
        _exit(EXIT_FAILURE);
    for (uint32_t turn = end; turn < 2 * YIELD_ROUND_TRIPS; turn += 2) {
        while (atomic_load_explicit(&exchange->turn, memory_order_acquire) != turn)
            sched_yield();
        if (end == 0) {
            uint64_t now_ns = clock_now_ns();

            histogram_record(&exchange->round_trips, now_ns - last_ns);
            last_ns = now_ns;
        }
        atomic_store_explicit(&exchange->turn, turn + 1, memory_order_release);
    }
    _exit(EXIT_SUCCESS);
}

int baseline_yields(struct trial *trial)
{
    struct yield_exchange *exchange =
        mmap(NULL, sizeof(*exchange), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int core = sched_getcpu(), error = 0, status;
    pid_t ends[2] = {-1, -1};

    for (uint32_t end = 0; exchange != MAP_FAILED && end < ARRAY_SIZE(ends); end++) {
        if ((ends[end] = fork()) == 0)
            take_turns(exchange, end, core);
    }
    for (size_t end = 0; end < ARRAY_SIZE(ends); end++) {
        if (ends[end] < 0 || TEMP_FAILURE_RETRY(waitpid(ends[end], &status, 0)) < 0 || status)
            error = -ECHILD;
    }
    if (error)
        log_line("cannot run two processes on core %d", core);
    else
        trial->results[QUANTITY_YIELD_MEDIAN] = histogram_quantile(&exchange->round_trips, 0.5);
    if (exchange != MAP_FAILED)
        munmap(exchange, sizeof(*exchange));
    return error;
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
