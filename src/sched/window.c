/*
 * Isolation on any device. Each direction has a total window, which tenants divide. A rate cannot
 * size it, since rate = window / delay confirms any window. So it grows until even the luckiest
 * request of an epoch meets a queue, which shows that the port is never idle.
 */
#include "sched/epoch.h"

/* Beside a sensitive tenant a chunk holds the port this long; beside a rate tenant, half of it. */
#define FINE_CHUNK_NS 1300
#define LARGEST_FINE_CHUNK_BYTES (64 * KIB)
/* The queue that is allowed while nobody is sensitive. */
#define COARSE_QUEUE_NS (50 * MICROSECOND)
/* Where a deep window delays nobody, it still need only outlast a gate's losing its core. */
#define DEEPEST_NS (200 * MICROSECOND)

#define SMALLEST_RISE 0.01
#define SMALLEST_FALL 0.06
#define LARGEST_RISE 0.25
#define LARGEST_FALL 0.5
#define CORRECTION_GAIN 0.25
#define CORRECTION_LIMIT 32

#define EPOCH_RTTS 8
#define LONGEST_EPOCH_NS (50 * MILLISECOND)
/* To show the base delay, windows are cut to this part for one epoch, and no more often than so. */
#define DRAIN_PART 0.25
#define DRAIN_SPACING_EPOCHS 16

/* A power of two, which stays until the rate is well away from it. */
static uint64_t choose_fine_chunk(const struct governor *governor)
{
    double ideal = meter_rate(governor) * FINE_CHUNK_NS;
    uint64_t chunk = max_u64(governor->fine_chunk_bytes, CHUNK_MULTIPLE);

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (tenant->class == CLASS_RATE)
            ideal = meter_rate(governor) * FINE_CHUNK_NS / 2;
    }
    while (chunk < LARGEST_FINE_CHUNK_BYTES && ideal > 1.6 * chunk)
        chunk *= 2;
    while (chunk > CHUNK_MULTIPLE && ideal < 0.6 * chunk)
        chunk /= 2;
    return chunk;
}

/* The delay at which a flow shows the port to be full. */
static double target_ns(const struct governor *governor, double base_ns)
{
    double rate = meter_rate(governor);

    if (!governor->census.sensitive)
        return base_ns + greater(COARSE_QUEUE_NS, 2 * meter_coarse_chunk(governor) / rate);
    /* A window refills a quarter at a time, so a full port takes a third more than the base. */
    return base_ns + greater(base_ns / 2, lesser(governor->fine_chunk_bytes / rate / 2, base_ns));
}

/*
 * Target over delay, for the flow that fares best; zero if none was timed. A latency tenant's round
 * trip crosses both directions. Where QPs are served in turn it passes the others' queues, and then
 * their windows may be deep.
 */
static double find_headroom(const struct governor *governor, enum direction direction)
{
    double headroom = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            for (enum direction each = 0; each < DIRECTION_COUNT; each++) {
                const struct flow *flow = &gate->flows[each];

                if (flow->delay_ns && (each == direction || tenant->class == CLASS_LATENCY))
                    headroom =
                        greater(headroom, target_ns(governor, flow_base_ns(flow)) / flow->delay_ns);
            }
        }
    }
    return headroom;
}

/* Steps start small after each turn, and lengthen while the verdict stays the same. */
static void search(struct window_search *search, double headroom)
{
    if (headroom < 1) {
        search->step = -bounded(-2 * search->step, SMALLEST_FALL, LARGEST_FALL);
        search->settled = true;
        search->total *= greater(1 + search->step, lesser(headroom, 1 - SMALLEST_RISE));
    } else {
        search->step = bounded(1.5 * search->step, SMALLEST_RISE, LARGEST_RISE);
        search->total *= 1 + (search->settled ? search->step : LARGEST_RISE);
    }
}

static void adapt(struct governor *governor, enum direction direction)
{
    struct window_search *state = &governor->searches[direction];
    double headroom = find_headroom(governor, direction), farthest_ns = 0;
    bool anyone_stopped = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        share->served = 0;
        share->hungry = false;
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            const struct flow *flow = &gate->flows[direction];

            share->served += flow->served;
            share->hungry |= flow->stopped && gate_is_busy(gate);
            anyone_stopped |= flow->stopped;
            farthest_ns = greater(farthest_ns, flow_base_ns(flow));
        }
    }
    shares_divide(governor, direction);
    shares_correct(governor, direction, CORRECTION_GAIN, CORRECTION_LIMIT);

    double rate = meter_rate(governor);
    if (!state->total)
        state->total =
            greater(rate * target_ns(governor, governor->base_rtt_ns), 2 * CHUNK_MULTIPLE);
    else if (headroom && anyone_stopped && governor->epoch != governor->drain_epoch + 1)
        search(state, headroom);
    state->total = bounded(state->total, SMALLEST_WINDOW,
                           greater(rate * greater(DEEPEST_NS, 2 * target_ns(governor, farthest_ns)),
                                   4 * CHUNK_MULTIPLE));
}

static void write_policies(const struct governor *governor, struct governor_tenant *tenant)
{
    double part = governor->epoch == governor->drain_epoch ? DRAIN_PART : 1;
    double windows[DIRECTION_COUNT], slowing = 1;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        const struct share *share = &tenant->shares[direction];
        uint64_t stopped_gates = 0;

        list_for_each (gate, &tenant->gates, struct governor_gate, link)
            stopped_gates += gate->flows[direction].stopped;
        windows[direction] = part * governor->searches[direction].total * share->fraction *
                             share->correction / max_u64(stopped_gates, 1);
        /* Below the smallest window, the same pace comes from a longer round trip. */
        if (share_contends(governor, share))
            slowing = bounded(SMALLEST_WINDOW / windows[direction], slowing, 1000);
    }
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            gate->policy.window[direction] = greater(windows[direction] * slowing, SMALLEST_WINDOW);
        gate->policy.base_rtt_ns = governor->base_rtt_ns * slowing;
        gate->policy.chunk_bytes = has_sensitive_neighbour(governor, tenant)
                                       ? fine_chunk(governor, tenant, governor->fine_chunk_bytes)
                                       : meter_coarse_chunk(governor);
    }
}

uint64_t window_decide(struct governor *governor)
{
    uint64_t fine_chunk_bytes = governor->census.sensitive ? choose_fine_chunk(governor) : 0;

    /* What suited one target says nothing of another. */
    if (governor->census.active < 2 || !fine_chunk_bytes != !governor->fine_chunk_bytes)
        memset(governor->searches, 0, sizeof(governor->searches));
    governor->fine_chunk_bytes = fine_chunk_bytes;
    if (governor->wants_drain && governor->epoch >= governor->drain_epoch + DRAIN_SPACING_EPOCHS) {
        governor->wants_drain = false;
        governor->drain_epoch = governor->epoch;
    }
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        adapt(governor, direction);
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        write_policies(governor, tenant);
    if (governor->census.active < 2)
        return MILLISECOND;
    return clamp_u64(EPOCH_RTTS * governor->rtt_ns, MILLISECOND, LONGEST_EPOCH_NS);
}
