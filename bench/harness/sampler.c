#include "bench/harness/sampler.h"

#include <assert.h>

#include "tools/common/interrupt.h"

#define SETTLE_NS (200 * MILLISECOND)

int sampler_read(const struct counter_sampler *sampler, struct counter_reading *reading)
{
    struct status status;
    int error = testbed_read_status(sampler->testbed, &status);

    if (error)
        return error;
    assert(sampler->count <= SAMPLER_MAX_RUNS);
    *reading = (struct counter_reading){.now_ns = status.header.now_ns};
    for (size_t i = 0; i < sampler->count; i++)
        reading->runs[i] = testbed_find_counters(&status, sampler->runs[i].tenant);
    status_free(&status);
    return 0;
}

struct traffic_wait {
    const struct counter_sampler *sampler;
    size_t run;
    int error;
};

static bool has_traffic_or_failed(void *context)
{
    struct traffic_wait *wait = context;
    struct counter_reading reading;

    wait->error = pair_check_running(&wait->sampler->runs[wait->run].pair);
    if (!wait->error)
        wait->error = sampler_read(wait->sampler, &reading);
    return wait->error || reading.runs[wait->run].requests > 0;
}

int sampler_await_traffic(const struct counter_sampler *sampler)
{
    for (struct traffic_wait wait = {.sampler = sampler}; wait.run < sampler->count; wait.run++) {
        struct child *client = &sampler->runs[wait.run].pair.ends[PAIR_CLIENT];
        int error = child_await(client, has_traffic_or_failed, &wait, "make a request");

        if (error || wait.error)
            return error ? error : wait.error;
    }
    return interrupt_sleep(SETTLE_NS);
}

int sampler_measure(const struct counter_sampler *sampler, uint64_t duration_ns,
                    struct throughput *throughputs)
{
    struct counter_reading from, to;
    int error = sampler_read(sampler, &from);

    if (!error)
        error = interrupt_sleep(duration_ns);
    if (!error)
        error = sampler_read(sampler, &to);
    for (size_t i = 0; !error && i < sampler->count; i++) {
        error = pair_check_running(&sampler->runs[i].pair);
        throughputs[i] = sampler_throughput(&from, &to, i);
    }
    return error;
}

struct throughput sampler_throughput(const struct counter_reading *from,
                                     const struct counter_reading *to, size_t run)
{
    return throughput_between(&from->runs[run], &to->runs[run], to->now_ns - from->now_ns);
}
