/*
 * How much delay other tenants may add to a latency tenant's requests. A request waits for the
 * chunks that the device has begun, and on a device with one queue also for the work in that queue.
 * Smaller chunks and a shorter queue both cost bulk tenants bandwidth and CPU time.
 *
 * Without `latency_target_ns`, each mode has its own defaults. With that setting, the difference
 * between the target and the port's base delay is divided between the queue and the chunks.
 *
 * That division can still miss the target, because the window's search sees only each epoch's least
 * delay. So the tenants' own latency samples steer a limit on the delay. A late sample lowers the
 * limit three times as much as a timely sample raises it. If the limit is what holds the target,
 * about three samples in four are therefore timely.
 */
#include <math.h>

#include "governor/epoch.h"

/*
 * A target that cannot be met must not stop the other tenants. So the allowance is at least this
 * fraction of the base delay, and at least the time of this many bytes.
 */
#define LEAST_ALLOWANCE 0.125
#define LEAST_ALLOWANCE_BYTES (4 * CHUNK_MULTIPLE)
#define QUEUE_PART 0.5
#define CHUNK_PART 0.33
/* What one sample adds to the limit, as a fraction. One epoch counts for at most MAX_SAMPLES. */
#define TIMELY_STEP 0.01
#define LATE_STEP (-0.03)
#define MAX_SAMPLES 16

static double least_allowance_ns(const struct governor *governor)
{
    return max_double(LEAST_ALLOWANCE * governor->base_rtt_ns,
                      LEAST_ALLOWANCE_BYTES / meter_rate(governor));
}

static double spare_ns(const struct governor *governor)
{
    return (double)governor->settings.latency_target_ns - governor->base_rtt_ns;
}

static double allowance_ns(const struct governor *governor)
{
    return max_double(min_double(spare_ns(governor), governor->delay_limit_ns),
                      least_allowance_ns(governor));
}

static double in_use_ns(const struct governor *governor)
{
    double total =
        max_double(governor->searches[DIRECTION_OUT].total, governor->searches[DIRECTION_IN].total);

    return max_double(total / meter_rate(governor), spare_ns(governor));
}

/* A sample counts as late unless its whole bucket is within the target. */
static void follow_samples(struct governor *governor, struct governor_gate *gate, bool is_followed)
{
    uint64_t counts[2] = {0};

    for (uint32_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        counts[latencies_bound_ns(bucket + 1) > governor->settings.latency_target_ns] +=
            __atomic_load_n(&gate->latencies->counts[bucket], __ATOMIC_RELAXED);

    double timely = counts[0] - gate->sample_counts[0], late = counts[1] - gate->sample_counts[1];
    memcpy(gate->sample_counts, counts, sizeof(counts));
    if (!is_followed)
        return;
    /* A limit above the windows in use would take many late samples to have any effect. */
    if (late > timely)
        governor->delay_limit_ns = min_double(governor->delay_limit_ns, in_use_ns(governor));
    governor->delay_limit_ns *= 1 + (timely * TIMELY_STEP + late * LATE_STEP) *
                                        min_double(1, MAX_SAMPLES / max_double(timely + late, 1));
}

void latency_steer(struct governor *governor)
{
    if (!governor->settings.latency_target_ns)
        return;
    if (!governor->tenant_counts.sensitive || governor->tenant_counts.active < 2 ||
        !governor->delay_limit_ns)
        governor->delay_limit_ns = SECOND;
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link)
            follow_samples(governor, gate, tenant->class == CLASS_LATENCY);
    }
    governor->delay_limit_ns =
        clamp_double(governor->delay_limit_ns, LEAST_ALLOWANCE * governor->base_rtt_ns, SECOND);
}

double latency_deepest_ns(const struct governor *governor)
{
    return governor->settings.latency_target_ns && has_latency_tenant(governor)
               ? governor->base_rtt_ns +
                     max_double(governor->delay_limit_ns, least_allowance_ns(governor))
               : INFINITY;
}

/* A rate tenant needs short delays to get its share, so a target cannot loosen its defaults. */
static double choose(const struct governor *governor, double by_default, double by_target)
{
    if (!governor->settings.latency_target_ns)
        return by_default;
    return governor->tenant_counts.rate ? min_double(by_default, by_target) : by_target;
}

double latency_queue_ns(const struct governor *governor, double default_ns)
{
    return choose(governor, default_ns, QUEUE_PART * allowance_ns(governor));
}

uint64_t latency_chunk(const struct governor *governor, double default_bytes)
{
    double ideal =
        choose(governor, default_bytes, CHUNK_PART * allowance_ns(governor) * meter_rate(governor));
    uint64_t chunk = max_u64(governor->fine_chunk_bytes, CHUNK_MULTIPLE);

    while (chunk < COARSE_CHUNK_BYTES && ideal > 1.6 * chunk)
        chunk *= 2;
    while (chunk > CHUNK_MULTIPLE && ideal < 0.6 * chunk)
        chunk /= 2;
    return chunk;
}
