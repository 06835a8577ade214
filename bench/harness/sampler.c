#include "bench/harness/sampler.h"

#include <assert.h>

#include "tools/common/interrupt.h"

#define SETTLE_NS (200 * MILLISECOND)

int meter_read(const struct meter *meter, struct meter_reading *reading)
{
    struct status status;
    int error = testbed_read_status(meter->testbed, &status);

    if (error)
        return error;
    assert(meter->count <= METER_MAX_RUNS);
    *reading = (struct meter_reading){.now_ns = status.header.now_ns};
    for (size_t i = 0; i < meter->count; i++)
        reading->runs[i] = perftest_counters(&meter->runs[i], &status);
    status_free(&status);
    return 0;
}

struct traffic_wait {
    const struct meter *meter;
    size_t run;
    int error;
};

static bool has_traffic_or_failed(void *context)
{
    struct traffic_wait *wait = context;
    struct meter_reading reading;

    wait->error = pair_check_running(&wait->meter->runs[wait->run].pair);
    if (!wait->error)
        wait->error = meter_read(wait->meter, &reading);
    return wait->error || reading.runs[wait->run].requests > 0;
}

int meter_await_traffic(const struct meter *meter)
{
    for (struct traffic_wait wait = {.meter = meter}; wait.run < meter->count; wait.run++) {
        struct child *client = &meter->runs[wait.run].pair.ends[PAIR_CLIENT];
        int error = child_await(client, has_traffic_or_failed, &wait, "make a request");

        if (error || wait.error)
            return error ? error : wait.error;
    }
    return interrupt_sleep(SETTLE_NS);
}

int meter_measure(const struct meter *meter, uint64_t duration_ns, struct throughput *throughputs)
{
    struct meter_reading from, to;
    int error = meter_read(meter, &from);

    if (!error)
        error = interrupt_sleep(duration_ns);
    if (!error)
        error = meter_read(meter, &to);
    for (size_t i = 0; !error && i < meter->count; i++) {
        error = pair_check_running(&meter->runs[i].pair);
        throughputs[i] = meter_throughput(&from, &to, i);
    }
    return error;
}

struct throughput meter_throughput(const struct meter_reading *from, const struct meter_reading *to,
                                   size_t run)
{
    return throughput_between(&from->runs[run], &to->runs[run], to->now_ns - from->now_ns);
}
