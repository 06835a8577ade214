/*
 * The `window` mode, which isolates tenants on any device by bounding their work inside it.
 *
 * It runs once per epoch (governor.h). A flow is one direction of one gate.
 * A sensitive tenant is one of class latency or rate. A flow is stopped if its window held work
 * back.
 *
 * Each direction of the port has a total window, in units of cost: payload bytes, plus a fixed
 * amount for each request (policy.h). It should be just large enough to keep the link busy, because
 * any excess becomes a queue in which a latency tenant's requests wait.
 *
 * Sizing. Measured throughput cannot choose the total: rate = window / delay, so every window
 * yields a rate that is consistent with it. Queueing delay can. Each flow has a base delay, the
 * least that it has recently seen, and a target, which is the base plus a small queue
 * (target_ns()). The flow's headroom is its target divided by its least delay in the last epoch.
 * Least delays are used because a process that loses its core inflates the mean and leaves the
 * minimum alone. The flow with the most headroom then decides, because the question is whether the
 * port had room, and one request that met no queue shows that it had:
 * - Below 1, even the fastest request queued for longer than its target, so the port was never
 *   idle. The total shrinks, if any flow was stopped.
 * - Above AMPLE_HEADROOM, the port may have been idle. The total grows, if a larger window would
 *   have let some tenant post more.
 *
 * For example, a 40 Gb/s port moves 5 bytes per nanosecond. With a base delay of 4 us and a
 * sensitive tenant, the target is 4 + 2 = 6 us, so the total settles near 5 * 6000 = 30,000. If the
 * least delay rises to 8 us, the headroom is 0.75, and the total falls until the queue is 2 us
 * again.
 *
 * Draining. A standing queue would hide the base delay. So once per second, and when a new flow
 * appears, the windows are cut for one epoch to half of what the empty path holds. BBR measures its
 * round trip in the same way.
 *
 * Dividing. A tenant's window is the total times its fraction times its correction (shares.c). Each
 * of the tenant's gates gets that window divided by the number of its gates that were stopped; the
 * others are not using theirs. Weights of 3 and 1 divide the total above into 22,500 and 7,500. The
 * gates also split messages into chunks that fit the window.
 *
 * Pacing. A request that is larger than the window, such as a SEND, cannot be held to it. After
 * such a request the gate pauses, as if it had sent one window in each round trip of
 * `policy.base_rtt_ns`.
 */
#include "governor/epoch.h"

/*
 * A chunk occupies the port this long beside a latency tenant, and half as long beside a rate
 * tenant.
 */
#define FINE_CHUNK_NS 1300
#define MAX_FINE_CHUNK_BYTES (64 * KIB)
/* The target queueing delay, with a sensitive tenant (fine) and without (coarse). */
#define FINE_QUEUE_NS 2000
#define COARSE_QUEUE_NS (50 * MICROSECOND)
/* Among bulk tenants, the target queue holds one chunk of each tenant, up to this many. */
#define MAX_QUEUED_CHUNKS 32

/* While the headroom is between 1 and this, the total does not change. */
#define AMPLE_HEADROOM 1.1
/*
 * A base delay this long includes an operating system's scheduling. Even an epoch's least delay can
 * then look like a queue while the port is idle, so the total never falls below NOISY_WINDOW.
 */
#define NOISY_BASE_NS (200 * MICROSECOND)
#define NOISY_WINDOW (2 * CHUNK_MULTIPLE)
#define LEAST_PATH_FILL 0.75

/* The bounds of the search's steps, as fractions of the total. */
#define MIN_RISE 0.005
#define MIN_FALL 0.03
#define MAX_RISE 0.25
#define MAX_FALL 0.5

/*
 * If a gate loses its core once per millisecond, the queue empties during every long epoch, and the
 * least delay hides a queue that stands the rest of the time. So beside a sensitive tenant, every
 * other epoch is short.
 */
#define LONG_EPOCH_NS (1500 * MICROSECOND)
#define SHORT_EPOCH_NS (200 * MICROSECOND)
#define EPOCH_RTTS 8
#define MAX_EPOCH_NS (50 * MILLISECOND)
#define DRAIN_SPACING_EPOCHS 16

/* A latency tenant's window is at least this, so that its few requests are never held back. */
#define LATENCY_WINDOW (8 * KIB)
/*
 * Pacing pauses a gate for at most this many times the pause that would give the tenant its share.
 */
#define MAX_PAUSE_FACTOR 4

/*
 * The lower bound of a tenant's correction is tiny because, on a device that serves QPs in turn, a
 * window must shrink a long way before its tenant misses a turn.
 */
static const struct feedback feedback = {.gain = 0.5, .lowest = 1.0 / 4096};

static uint64_t choose_fine_chunk(const struct governor *governor)
{
    double chunk_ns = governor->tenant_counts.rate ? FINE_CHUNK_NS / 2.0 : FINE_CHUNK_NS;

    return latency_chunk(governor,
                         min_double(meter_rate(governor) * chunk_ns, MAX_FINE_CHUNK_BYTES));
}

/* The delay above which a flow with this base delay shows that the port is full. */
static double target_ns(const struct governor *governor, double base_ns)
{
    /*
     * A gate asks for a completion once per quarter of its window, so only three quarters may be in
     * flight. Keeping the port full therefore takes 4/3 of the base delay. Allow 3/2. A rate
     * tenant's requests also wait for their own QP, so allow twice the base delay beside such a
     * tenant, unless a latency tenant would pay for that.
     */
    double least_queue_ns =
        governor->tenant_counts.rate && !has_latency_tenant(governor) ? base_ns : base_ns / 2;

    if (governor->tenant_counts.sensitive)
        return base_ns + latency_queue_ns(governor, max_double(FINE_QUEUE_NS, least_queue_ns));

    double chunks_ns = clamp_double(governor->tenant_counts.active, 2, MAX_QUEUED_CHUNKS) *
                       deep_chunk(governor) / meter_rate(governor);
    return base_ns + max_double(max_double(COARSE_QUEUE_NS, chunks_ns), least_queue_ns);
}

/*
 * Target divided by least delay, which is under 1 if every request met a queue. Zero if no request
 * was timed.
 */
static double flow_headroom(const struct governor *governor, const struct governor_flow *flow)
{
    return flow->delay_ns ? target_ns(governor, flow_base_ns(flow)) / flow->delay_ns : 0;
}

/*
 * The largest headroom of any flow in this direction. A latency tenant's flows count for both
 * directions, since its round trip crosses both. On a device that serves QPs in turn, its requests
 * bypass the other tenants' queues, which lets those tenants have deep windows. A rate
 * tenant's base delay includes the time of a whole list of requests, and so gives a looser target.
 * Its flows count only if no latency tenant has been timed.
 */
static double port_headroom(const struct governor *governor, enum direction direction)
{
    double by_class[CLASS_COUNT] = {0};

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        double *headroom = &by_class[tenant->class];

        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            for (enum direction each = 0; each < DIRECTION_COUNT; each++) {
                if (each == direction || tenant->class == CLASS_LATENCY)
                    *headroom = max_double(*headroom, flow_headroom(governor, &gate->flows[each]));
            }
        }
    }
    return max_double(max_double(by_class[CLASS_IDLE], by_class[CLASS_BULK]),
                      by_class[by_class[CLASS_LATENCY] ? CLASS_LATENCY : CLASS_RATE]);
}

/* Moves the total by one step. Steps grow while they keep the same direction. */
static void take_step(struct window_search *search, double headroom)
{
    if (headroom < 1) {
        search->has_seen_queue = true;
        search->rise = MIN_RISE;
        search->fall = clamp_double(1.5 * search->fall, MIN_FALL, MAX_FALL);
        search->total *= clamp_double(headroom, 1 - search->fall, 1 - MIN_FALL);
    } else if (headroom > AMPLE_HEADROOM) {
        search->total *= 1 + search->rise;
        search->rise = min_double(1.25 * search->rise, MAX_RISE);
        search->fall = max_double(0.7 * search->fall, MIN_FALL / 2);
    }
}

/* A tenant that feedback holds down already has the window that gives it its share. */
static void keep_held_windows(struct governor *governor, enum direction direction, double growth)
{
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        if (share->correction < HELD_BELOW && share_contends(governor, share))
            share->correction = max_double(share->correction / growth, feedback.lowest);
    }
}

static void size_total(struct governor *governor, enum direction direction)
{
    struct window_search *search = &governor->searches[direction];
    double headroom = port_headroom(governor, direction), rate = meter_rate(governor);
    double farthest_ns = 0;
    bool stops_anyone = false, would_help = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        farthest_ns = max_double(farthest_ns, tenant->longest_base_ns);
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            bool stopped = gate->flows[direction].stopped;

            stops_anyone |= stopped;
            /*
             * Growing the total for a tenant that feedback holds down is useless: feedback would
             * undo it.
             */
            would_help |= stopped && tenant->shares[direction].correction > 0.5;
        }
    }
    /* Fast start: until a queue is seen, begin at rate times target and take the largest steps. */
    if (!search->has_seen_queue) {
        search->total =
            max_double(search->total, max_double(rate * target_ns(governor, governor->base_rtt_ns),
                                                 CHUNK_MULTIPLE));
        search->rise = MAX_RISE;
    }

    double before = search->total;
    /* The delays of a drain epoch say nothing about the total, so take no step after one. */
    if (headroom && (headroom < 1 ? stops_anyone : would_help) &&
        governor->epoch != governor->drain_epoch + 1)
        take_step(search, headroom);

    double deepest =
        rate * min_double(max_double(DEEP_WINDOW_NS, 2 * target_ns(governor, farthest_ns)),
                          latency_deepest_ns(governor));
    double shallowest = governor->base_rtt_ns < NOISY_BASE_NS ? MIN_WINDOW : NOISY_WINDOW;
    /*
     * Less than the empty path holds cannot fill the port, so a delay at that size is no queue of
     * the port's. A tenant's requests may be waiting for their QP, or for their process.
     */
    shallowest = max_double(shallowest, LEAST_PATH_FILL * rate * governor->base_rtt_ns);
    search->total =
        clamp_double(search->total, shallowest, max_double(deepest, 4 * CHUNK_MULTIPLE));
    if (before && search->total > before)
        keep_held_windows(governor, direction, search->total / before);
}

/* A tenant is backlogged if its window stopped it, or if all its requests met a queue. */
static void find_backlog(const struct governor *governor, struct governor_tenant *tenant,
                         enum direction direction)
{
    struct share *share = &tenant->shares[direction];

    share->served = 0;
    share->backlogged = false;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        const struct governor_flow *flow = &gate->flows[direction];
        bool queued =
            flow->delay_ns ? flow_headroom(governor, flow) < 1 : flow->stuck && tenant->always_busy;

        share->served += flow->served;
        share->backlogged |= (flow->stopped || queued) && gate_is_busy(gate);
    }
    /*
     * A rate tenant keeps so little work outstanding that any wait in the device lowers its rate.
     */
    share->backlogged |= tenant->class == CLASS_RATE && tenant->always_busy && share->served;
    share->backlogged &=
        tenant->class != CLASS_LATENCY && !share_is_capped(governor, tenant, share);
}

/* Returns the window of each of the tenant's gates. */
static double choose_window(const struct governor *governor, const struct governor_tenant *tenant,
                            enum direction direction)
{
    const struct share *share = &tenant->shares[direction];
    double total = governor->searches[direction].total * share->correction;
    uint64_t stopped_gates = 0;

    /* In a drain epoch the port is left half empty, so that each flow sees its base delay. */
    if (governor->epoch == governor->drain_epoch)
        total = min_double(total, max_double(meter_rate(governor) * governor->base_rtt_ns,
                                             CHUNK_MULTIPLE)) /
                2;
    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        stopped_gates += gate->flows[direction].stopped;
    return max_double(total * share->fraction / max_u64(stopped_gates, 1),
                      tenant->class == CLASS_LATENCY ? LATENCY_WINDOW : 0);
}

/* Chunks fit the window if possible. A larger chunk is paced by time, which ignores the queue. */
static uint64_t choose_chunk(const struct governor *governor, const struct governor_tenant *tenant,
                             double window)
{
    if (has_sensitive_neighbour(governor, tenant))
        return fine_chunk(governor, tenant, min_double(governor->fine_chunk_bytes, window));
    return round_to_chunk(min_double(deep_chunk(governor), window));
}

/*
 * Bounds the round trip that a gate paces by, using the gate's own measured time per cost. A pause
 * cannot be revoked, and a huge SEND under a window that is still tiny could otherwise pause the
 * gate for hours.
 */
static double longest_pacing_ns(const struct governor_tenant *tenant,
                                const struct governor_gate *gate)
{
    double longest_ns = 0;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        longest_ns = max_double(longest_ns, MAX_PAUSE_FACTOR * gate->flows[direction].ns_per_cost *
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
            least_in_use = min_double(least_in_use, windows[direction]);
    }

    /*
     * A window below MIN_WINDOW is raised to it, and the pacing round trip is stretched by the same
     * factor, which gives the same rate.
     */
    double slowing = clamp_double(MIN_WINDOW / least_in_use, 1, 1000);
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            gate->policy.window[direction] = max_double(windows[direction] * slowing, MIN_WINDOW);
        gate->policy.base_rtt_ns =
            min_double(governor->base_rtt_ns * slowing, longest_pacing_ns(tenant, gate));
        gate->policy.chunk_bytes = choose_chunk(governor, tenant, least_in_use);
        /* A device that serves QPs in turn makes a latency tenant wait for each busy QP. */
        if (tenant->class == CLASS_RATE && has_latency_tenant(governor))
            gate->policy.running_qps = MAX_NIC_QPS;
    }
}

uint64_t window_decide(struct governor *governor)
{
    uint64_t fine_chunk_bytes = governor->tenant_counts.sensitive ? choose_fine_chunk(governor) : 0;
    bool is_short = governor->tenant_counts.sensitive && governor->epoch % 2;

    /*
     * Restart the searches when the port stops being shared, or when the first sensitive tenant
     * arrives or the last leaves, which changes the target.
     */
    if (governor->tenant_counts.active < 2 || !fine_chunk_bytes != !governor->fine_chunk_bytes)
        memset(governor->searches, 0, sizeof(governor->searches));
    governor->fine_chunk_bytes = fine_chunk_bytes;
    if (governor->wants_drain && governor->epoch >= governor->drain_epoch + DRAIN_SPACING_EPOCHS) {
        governor->wants_drain = false;
        governor->drain_epoch = governor->epoch;
    }
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
            find_backlog(governor, tenant, direction);
        service_measure(governor, direction);
        demand_release(governor, direction, &feedback);
        shares_divide(governor, direction);
        shares_correct(governor, direction, &feedback);
        size_total(governor, direction);
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        write_policies(governor, tenant);
    if (governor->tenant_counts.active < 2)
        return LONG_EPOCH_NS;
    return clamp_u64(EPOCH_RTTS * governor->rtt_ns, is_short ? SHORT_EPOCH_NS : LONG_EPOCH_NS,
                     MAX_EPOCH_NS);
}
