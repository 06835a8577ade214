/*
 * Isolation on any device. Each direction has a total window, which tenants divide. A rate cannot
 * size it, since rate = window / delay confirms any window. So it grows until even the luckiest
 * request of an epoch meets a queue, which shows that the port is never idle.
 */
#include "governor/epoch.h"

/* Beside a sensitive tenant a chunk holds the port this long; beside a rate tenant, half of it. */
#define FINE_CHUNK_NS 1300
#define LARGEST_FINE_CHUNK_BYTES (64 * KIB)
/* The queue that shows the port to be full, with a sensitive tenant and without. */
#define FINE_QUEUE_NS 2000
#define COARSE_QUEUE_NS (50 * MICROSECOND)
/* Among bulk tenants the queue has room for a chunk of each, up to this many. */
#define MOST_QUEUED_CHUNKS 32
/* Where a deep window delays nobody, it still need only outlast a gate's losing its core. */
#define DEEPEST_NS (250 * MICROSECOND)

/* Between 1 and this, the total stays as it is. */
#define AMPLE_HEADROOM 1.1
/*
 * A round trip this long has an operating system's scheduling in it, so even an epoch's least delay
 * can pass for a queue while the port idles. The total then keeps a few chunks in flight
 * regardless.
 */
#define NOISY_BASE_NS (200 * MICROSECOND)
#define NOISY_WINDOW (2 * CHUNK_MULTIPLE)

#define SMALLEST_RISE 0.005
#define SMALLEST_FALL 0.03
#define LARGEST_RISE 0.25
#define LARGEST_FALL 0.5

/*
 * A gate that loses its core once a millisecond lets the queue empty in every long epoch, however
 * deep it stands the rest of the time. So every other epoch is short.
 */
#define LONG_EPOCH_NS (1500 * MICROSECOND)
#define SHORT_EPOCH_NS (200 * MICROSECOND)
#define EPOCH_RTTS 8
#define LONGEST_EPOCH_NS (50 * MILLISECOND)
#define DRAIN_SPACING_EPOCHS 16

/* A latency tenant's few requests always fit. */
#define LATENCY_WINDOW (8 * KIB)
/* No pause is longer than so many times what would give the tenant just its share. */
#define LONGEST_PAUSE 4

/* Where QPs are served in turn, a window must fall far before it costs its owner a turn. */
static const struct feedback feedback = {.gain = 0.5, .lowest = 1.0 / 4096};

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
    double queue_ns = FINE_QUEUE_NS;

    if (!governor->census.sensitive)
        queue_ns =
            greater(COARSE_QUEUE_NS, bounded(governor->census.active, 2, MOST_QUEUED_CHUNKS) *
                                         meter_coarse_chunk(governor) / meter_rate(governor));
    /* A window refills a quarter at a time, so a full port takes a third more than the base. */
    return base_ns + greater(queue_ns, base_ns / 2);
}

/* Target over delay, which is under 1 if every request met a queue. Zero if none was timed. */
static double flow_headroom(const struct governor *governor, const struct governor_flow *flow)
{
    return flow->delay_ns ? target_ns(governor, flow_base_ns(flow)) / flow->delay_ns : 0;
}

/*
 * That of the flow that fares best. A latency tenant's round trip crosses both directions. Where
 * QPs are served in turn it passes the others' queues, and then their windows may be deep.
 */
static double port_headroom(const struct governor *governor, enum direction direction)
{
    double headroom = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            for (enum direction each = 0; each < DIRECTION_COUNT; each++) {
                if (each == direction || tenant->class == CLASS_LATENCY)
                    headroom = greater(headroom, flow_headroom(governor, &gate->flows[each]));
            }
        }
    }
    return headroom;
}

/* Steps lengthen while the verdict stays the same. */
static void take_step(struct window_search *search, double headroom)
{
    if (headroom < 1) {
        search->settled = true;
        search->rise = SMALLEST_RISE;
        search->fall = bounded(1.5 * search->fall, SMALLEST_FALL, LARGEST_FALL);
        search->total *= bounded(headroom, 1 - search->fall, 1 - SMALLEST_FALL);
    } else if (headroom > AMPLE_HEADROOM) {
        search->total *= 1 + search->rise;
        search->rise = lesser(1.25 * search->rise, LARGEST_RISE);
        search->fall = greater(0.7 * search->fall, SMALLEST_FALL / 2);
    }
}

static void size_total(struct governor *governor, enum direction direction)
{
    struct window_search *search = &governor->searches[direction];
    double headroom = port_headroom(governor, direction), rate = meter_rate(governor);
    double farthest_ns = 0;
    bool stops_anyone = false, would_help = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        farthest_ns = greater(farthest_ns, tenant->longest_base_ns);
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            bool stopped = gate->flows[direction].stopped;

            stops_anyone |= stopped;
            /* Feedback would only take a rise back from a tenant that it is holding down. */
            would_help |= stopped && tenant->shares[direction].correction > 0.5;
        }
    }
    if (!search->settled) {
        search->total =
            greater(search->total,
                    greater(rate * target_ns(governor, governor->base_rtt_ns), CHUNK_MULTIPLE));
        search->rise = LARGEST_RISE;
    }
    /* The epoch that has just ended was no test of the total if it was a drain. */
    if (headroom && (headroom < 1 ? stops_anyone : would_help) &&
        governor->epoch != governor->drain_epoch + 1)
        take_step(search, headroom);

    double deepest = rate * greater(DEEPEST_NS, 2 * target_ns(governor, farthest_ns));
    double shallowest = governor->base_rtt_ns < NOISY_BASE_NS ? SMALLEST_WINDOW : NOISY_WINDOW;
    search->total = bounded(search->total, shallowest, greater(deepest, 4 * CHUNK_MULTIPLE));
}

/* A tenant is held back by its window, or else by a queue that all its requests meet. */
static void find_hunger(const struct governor *governor, struct governor_tenant *tenant,
                        enum direction direction)
{
    struct share *share = &tenant->shares[direction];

    share->served = 0;
    share->hungry = false;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        const struct governor_flow *flow = &gate->flows[direction];
        bool queued =
            flow->delay_ns ? flow_headroom(governor, flow) < 1 : flow->stuck && tenant->backlogged;

        share->served += flow->served;
        share->hungry |= (flow->stopped || queued) && gate_is_busy(gate);
    }
    /* Its own queue is so short that any wait in the device costs it rate. */
    share->hungry |= tenant->class == CLASS_RATE && tenant->backlogged && share->served;
    share->hungry &= tenant->class != CLASS_LATENCY && !share_is_capped(governor, tenant, share);
}

/* For each of the tenant's gates. */
static double choose_window(const struct governor *governor, const struct governor_tenant *tenant,
                            enum direction direction)
{
    const struct share *share = &tenant->shares[direction];
    double total = governor->searches[direction].total * share->correction;
    uint64_t stopped_gates = 0;

    /* For one epoch the port is left half empty, so that each flow sees its base delay. */
    if (governor->epoch == governor->drain_epoch)
        total =
            lesser(total, greater(meter_rate(governor) * governor->base_rtt_ns, CHUNK_MULTIPLE)) /
            2;
    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        stopped_gates += gate->flows[direction].stopped;
    return greater(total * share->fraction / max_u64(stopped_gates, 1),
                   tenant->class == CLASS_LATENCY ? LATENCY_WINDOW : 0);
}

/* A chunk that outgrows its window is paced by the clock, which is blind to the queue. */
static uint64_t choose_chunk(const struct governor *governor, const struct governor_tenant *tenant,
                             double window)
{
    if (has_sensitive_neighbour(governor, tenant))
        return fine_chunk(governor, tenant, lesser(governor->fine_chunk_bytes, window));
    return whole_chunk(lesser(meter_coarse_chunk(governor), window));
}

/*
 * A pause cannot be taken back, and after a huge SEND a window that is still finding its size could
 * make one of hours. So the round trip that a gate paces by is bounded by its own timings.
 */
static double longest_pacing_ns(const struct governor_tenant *tenant,
                                const struct governor_gate *gate)
{
    double longest_ns = 0;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        longest_ns = greater(longest_ns, LONGEST_PAUSE * gate->flows[direction].ns_per_cost *
                                             gate->policy.window[direction] /
                                             tenant->shares[direction].fraction);
    return longest_ns;
}

static void write_policies(const struct governor *governor, struct governor_tenant *tenant)
{
    double windows[DIRECTION_COUNT], least_in_use = GIB;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        windows[direction] = choose_window(governor, tenant, direction);
        if (share_contends(governor, &tenant->shares[direction]))
            least_in_use = lesser(least_in_use, windows[direction]);
    }

    /* Below the smallest window, the same pace comes from a longer round trip. */
    double slowing = bounded(SMALLEST_WINDOW / least_in_use, 1, 1000);
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            gate->policy.window[direction] = greater(windows[direction] * slowing, SMALLEST_WINDOW);
        gate->policy.base_rtt_ns =
            lesser(governor->base_rtt_ns * slowing, longest_pacing_ns(tenant, gate));
        gate->policy.chunk_bytes = choose_chunk(governor, tenant, least_in_use);
    }
}

uint64_t window_decide(struct governor *governor)
{
    uint64_t fine_chunk_bytes = governor->census.sensitive ? choose_fine_chunk(governor) : 0;
    bool is_short = governor->census.sensitive && governor->epoch % 2;

    /* What suited one target says nothing of another. */
    if (governor->census.active < 2 || !fine_chunk_bytes != !governor->fine_chunk_bytes)
        memset(governor->searches, 0, sizeof(governor->searches));
    governor->fine_chunk_bytes = fine_chunk_bytes;
    if (governor->wants_drain && governor->epoch >= governor->drain_epoch + DRAIN_SPACING_EPOCHS) {
        governor->wants_drain = false;
        governor->drain_epoch = governor->epoch;
    }
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
            find_hunger(governor, tenant, direction);
        shares_divide(governor, direction);
        shares_correct(governor, direction, &feedback);
        size_total(governor, direction);
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        write_policies(governor, tenant);
    if (governor->census.active < 2)
        return LONG_EPOCH_NS;
    return clamp_u64(EPOCH_RTTS * governor->rtt_ns, is_short ? SHORT_EPOCH_NS : LONG_EPOCH_NS,
                     LONGEST_EPOCH_NS);
}
