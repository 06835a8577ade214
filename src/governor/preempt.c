/*
 * The `preempt` mode: the method of PeRF (USENIX ATC 2024), for a device with WAIT and ENABLE.
 *
 * Such a device serves its QPs in rounds. In its turn, a QP sends one large request or about
 * SMALL_TURN_COST of small requests. A tenant's share is therefore the cost that its QPs send per
 * round, which favours large messages and many QPs. The governor has four ways to even that out:
 * - Chunks. Beside a sensitive tenant, WRITEs and READs are split, by default into 16 KiB. A small
 *   request then waits for one chunk per running QP, and not for whole messages.
 * - WAITs. A zero-length WAIT ends a QP's turn and sends nothing. A QP that follows each chunk with
 *   n WAITs sends in one round out of n + 1. The policy expresses n as `turn_cost`, the mean cost
 *   per turn.
 * - Pausing QPs. Only as many QPs run as it takes to fill the port. The gate pauses the others
 *   behind a WAIT, and resumes them with an ENABLE.
 * - Time slices. Beside a sensitive tenant, more than MAX_BULK_TENANTS bulk tenants post one after
 *   another, so that a round stays short.
 *
 * To choose `turn_cost`, the governor finds the largest round, in cost, in which every tenant's QPs
 * can still send their fraction (find_round()). The tenant that sets this bound keeps all its
 * turns, and the others give up turns in proportion. For example, two tenants with one QP each send
 * 64 KiB messages, with weights 3 and 1. The first can fill 3/4 of a round of at most 85 KiB. The
 * second is due 1/4 of that, 21 KiB per turn, so it follows each message with two WAITs.
 */
#include <float.h>

#include "governor/epoch.h"

/* The device has one round for both directions, so one share stands for both. */
#define BOTH DIRECTION_OUT

#define DEFAULT_CHUNK_BYTES (16 * KIB)
#define LONGEST_WHOLE_MESSAGE_NS (DEEP_WINDOW_NS / 3.0)
/* This limits a default chunk to 64 WAITs. */
#define MIN_TURN_COST 256
/* A tenant that is due at least this fraction of its turns gives up none. */
#define NEARLY_ALL 0.99

/* From PeRF: the fraction of a link that small requests can fill. */
#define LINK_EFFICIENCY 0.7
/* A rate tenant gains or loses an extra QP at most once in this many epochs. */
#define EXTRA_QP_EPOCHS 4
#define MAX_EXTRA_QPS 16
#define UNHELD_ABOVE 0.9

/* Beside a sensitive tenant, more bulk tenants than this get time slices. */
#define MAX_BULK_TENANTS 4
#define SLICE_NS MILLISECOND
#define MAX_CYCLE_NS (40 * MILLISECOND)
/* As fractions of a slice: its overlap with the next slice, and the work that its window holds. */
#define SLICE_OVERLAP 0.125
#define SLICE_WINDOW 0.25

/*
 * Chunks that wait in the device delay no neighbour. So a tenant whose messages are split gets a
 * window this many times deeper, and its process need not run as often.
 */
#define SPLIT_WINDOW_FACTOR 3

/*
 * A device's turn may hold far less than SMALL_TURN_COST, and only feedback can make up for that.
 * But WAITs take the device's time, so the corrections have a floor.
 */
static const struct feedback feedback = {.gain = 0.25, .lowest = 1.0 / 32};

static struct share *share_of(struct governor_tenant *tenant)
{
    return &tenant->shares[BOTH];
}

static bool contends(const struct governor *governor, struct governor_tenant *tenant)
{
    return share_contends(governor, share_of(tenant));
}

static uint64_t count_busy_gates(const struct governor_tenant *tenant)
{
    uint64_t count = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        count += gate_is_busy(gate);
    return count;
}

static void find_backlog(const struct governor *governor, struct governor_tenant *tenant)
{
    struct share *share = share_of(tenant);

    share->served = 0;
    share->backlogged = false;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        share->served += gate->flows[DIRECTION_OUT].served + gate->flows[DIRECTION_IN].served;
        share->backlogged |= tenant->always_busy || gate->report.held_requests ||
                             (tenant->class == CLASS_RATE && gate->requests);
    }
    /*
     * A stalled tenant is not backlogged, so it loses its time slice and causes no WAITs for
     * others.
     */
    share->backlogged &=
        governor->now_ns - tenant->served_ns < 2 * MAX_CYCLE_NS + 4 * tenant->longest_base_ns;
    share->backlogged &=
        tenant->class != CLASS_LATENCY && !share_is_capped(governor, tenant, share);
}

/*
 * How many QPs it takes to fill the port with the largest requests in use. It is 1 until one QP's
 * request rate is known.
 */
static uint64_t find_qp_limit(struct governor *governor)
{
    const struct governor_settings *settings = &governor->settings;
    double qp_rate = settings->nic_qp_messages_per_s
                         ? (double)settings->nic_qp_messages_per_s / SECOND
                         : windowed_max_get(&governor->qp_request_rate);
    double nic_qps = settings->nic_qps, largest_bytes = 1;

    if (!qp_rate)
        return 1;
    if (!nic_qps)
        nic_qps =
            clamp_double(windowed_max_get(&governor->request_rate) / qp_rate + 0.5, 1, MAX_NIC_QPS);
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (contends(governor, tenant))
            largest_bytes = max_double(largest_bytes, tenant->request_bytes);
    }
    return clamp_double(LINK_EFFICIENCY * meter_rate(governor) / (largest_bytes * qp_rate), 1,
                        nic_qps);
}

/* Whether a tenant that feedback does not hold down could have more of the port. */
static bool has_room_for_more(const struct governor *governor)
{
    uint32_t contenders = 0;
    bool is_any_held = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        contenders += contends(governor, tenant);
        is_any_held |= contends(governor, tenant) && share_of(tenant)->correction < HELD_BELOW;
    }
    return is_any_held || contenders == 1 ||
           service_port_use(governor, BOTH) < IDLE_BELOW * service_link_rate(governor);
}

/*
 * A QP has a message rate of its own, so PeRF's limit can keep a rate tenant below its share, or
 * below what the others leave. Such a tenant runs more QPs until feedback has to hold it down.
 * Every running QP delays a latency tenant. So beside a latency tenant, no QP is added if PeRF's
 * limit already allows several.
 */
static void adjust_extra_qps(const struct governor *governor, struct governor_tenant *tenant,
                             uint64_t limit)
{
    uint64_t gates = max_u64(count_busy_gates(tenant), 1);
    uint64_t most = (has_latency_tenant(governor) ? MAX_NIC_QPS - 1 : MAX_EXTRA_QPS) / gates;
    double correction = share_of(tenant)->correction;

    if (tenant->class != CLASS_RATE || governor->settings.nic_qps ||
        (has_latency_tenant(governor) && limit > 1))
        tenant->extra_qps = 0;
    else if (governor->epoch % EXTRA_QP_EPOCHS)
        return;
    else if (correction < HELD_BELOW || tenant->extra_qps > most)
        tenant->extra_qps -= tenant->extra_qps > 0;
    else if (correction > UNHELD_ABOVE && share_of(tenant)->backlogged &&
             tenant->busy_qps > tenant->running_qps && tenant->extra_qps < most)
        tenant->extra_qps += has_room_for_more(governor);
}

/*
 * Each tenant runs one QP. The rest of the limit is divided evenly among the tenants that have more
 * busy QPs. A latency tenant's QPs are never paused.
 */
static void divide_qps(struct governor *governor)
{
    uint64_t limit = find_qp_limit(governor), spare = limit, takers = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (contends(governor, tenant)) {
            spare -= spare > 0;
            takers += tenant->busy_qps > 1;
        }
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        adjust_extra_qps(governor, tenant, limit);
        tenant->running_qps =
            tenant->class == CLASS_LATENCY ? 0 : 1 + spare / max_u64(takers, 1) + tenant->extra_qps;
    }
}

/*
 * Among bulk tenants, only very long messages are split. A neighbour's window would run dry during
 * such a message, and the neighbour could then not use the turns that WAITs give up.
 */
static uint64_t chunk_of(const struct governor *governor, const struct governor_tenant *tenant)
{
    if (has_sensitive_neighbour(governor, tenant))
        return fine_chunk(governor, tenant, governor->fine_chunk_bytes);
    return tenant->request_bytes > LONGEST_WHOLE_MESSAGE_NS * meter_rate(governor)
               ? deep_chunk(governor)
               : 0;
}

static uint64_t bytes_per_wait(const struct governor *governor,
                               const struct governor_tenant *tenant)
{
    return stricter(governor->settings.bytes_per_wait, tenant->bytes_per_wait);
}

static bool is_split(const struct governor *governor, const struct governor_tenant *tenant)
{
    return tenant->class != CLASS_RATE && has_sensitive_neighbour(governor, tenant);
}

/* The cost that one of the tenant's QPs sends per turn, before any WAITs that enforce shares. */
static double full_turn_cost(const struct governor *governor, const struct governor_tenant *tenant,
                             double per_wait_bytes)
{
    if (!is_split(governor, tenant))
        return max_double(stricter(tenant->request_bytes, chunk_of(governor, tenant)) +
                              COST_PER_REQUEST,
                          SMALL_TURN_COST);

    double chunk = chunk_of(governor, tenant), cost = chunk + COST_PER_REQUEST;
    double waits = per_wait_bytes ? chunk / per_wait_bytes : 1;
    return cost / (min_double(cost / SMALL_TURN_COST, 1) + waits);
}

/*
 * The fraction of the port that each of the tenant's running QPs should get. Extra QPs are
 * not counted, because WAITs would then take back the turns that those QPs are meant to add.
 */
static double qp_fraction(struct governor_tenant *tenant)
{
    uint64_t qps = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        qps += min_u64(gate->report.busy_qps, tenant->running_qps - tenant->extra_qps);
    return share_of(tenant)->fraction * share_of(tenant)->correction / max_u64(qps, 1);
}

/* The largest round, in cost, in which each of the tenant's QPs could still send its fraction. */
static double longest_round(const struct governor *governor, struct governor_tenant *tenant)
{
    return full_turn_cost(governor, tenant, governor->settings.bytes_per_wait) /
           qp_fraction(tenant);
}

/*
 * Whether the tenant's WAITs come from a `bytes_per_wait` setting. The other tenants must not slow
 * down to match those WAITs, so the two groups get separate rounds.
 */
static bool has_configured_waits(const struct governor *governor,
                                 const struct governor_tenant *tenant)
{
    return bytes_per_wait(governor, tenant) && is_split(governor, tenant);
}

/* The largest round that suits every contender of one group. Zero if the group has no contender. */
static double find_round(struct governor *governor, bool configured_waits)
{
    double round = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (contends(governor, tenant) &&
            has_configured_waits(governor, tenant) == configured_waits)
            round = min_double(longest_round(governor, tenant), round ? round : DBL_MAX);
    }
    return round;
}

static uint64_t turn_cost_of(const struct governor *governor, struct governor_tenant *tenant,
                             double round)
{
    uint64_t per_wait_bytes = bytes_per_wait(governor, tenant);
    double full = full_turn_cost(governor, tenant, per_wait_bytes);
    double part = round ? round / longest_round(governor, tenant) : 1;

    if (tenant->class == CLASS_LATENCY || per_wait_bytes == GOVERNOR_NO_WAITS)
        return 0;
    if (part < NEARLY_ALL && full > MIN_TURN_COST)
        return max_double(part * full, MIN_TURN_COST);
    return is_split(governor, tenant) ? max_double(full, 1) : 0;
}

static void write_policies(const struct governor *governor, struct governor_tenant *tenant,
                           double round, double window)
{
    uint64_t turn_cost = turn_cost_of(governor, tenant, round),
             busy_gates = count_busy_gates(tenant);
    /*
     * A tenant can use a turn that another gives up only if its next piece is already in the
     * device. So the window must be larger than one whole message.
     */
    double smallest =
        MIN_WINDOW + (chunk_of(governor, tenant) ? 0 : min_double(tenant->request_bytes, 2 * GIB));

    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            gate->policy.window[direction] = max_double(window / max_u64(busy_gates, 1), smallest);
        gate->policy.chunk_bytes = chunk_of(governor, tenant);
        gate->policy.turn_cost = turn_cost;
        gate->policy.running_qps = tenant->running_qps;
    }
}

static bool takes_slices(const struct governor *governor, struct governor_tenant *tenant)
{
    return tenant->class == CLASS_BULK && contends(governor, tenant);
}

/*
 * Lays the bulk tenants' time slices end to end, with lengths in proportion to their fractions.
 * During its slice, a tenant uses the bulk tenants' combined share.
 */
static void assign_slices(struct governor *governor, uint64_t tenants, double fractions)
{
    uint64_t cycle_ns = min_u64(tenants * SLICE_NS, MAX_CYCLE_NS);
    double start_ns = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (!takes_slices(governor, tenant))
            continue;

        double length_ns = cycle_ns * share_of(tenant)->fraction / fractions;
        write_policies(governor, tenant, 0,
                       meter_rate(governor) * min_double(SLICE_WINDOW * length_ns, DEEP_WINDOW_NS));
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            gate->policy.cycle_ns = cycle_ns;
            gate->policy.slice_start_ns = start_ns;
            gate->policy.slice_ns =
                clamp_double(length_ns * (1 + SLICE_OVERLAP), MICROSECOND, cycle_ns);
        }
        start_ns += length_ns;
    }
}

uint64_t preempt_decide(struct governor *governor)
{
    uint64_t bulk_tenants = 0;
    double bulk_fractions = 0;

    governor->fine_chunk_bytes =
        governor->tenant_counts.sensitive ? latency_chunk(governor, DEFAULT_CHUNK_BYTES) : 0;
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        find_backlog(governor, tenant);
    service_measure(governor, BOTH);
    demand_release(governor, BOTH, &feedback);
    shares_divide(governor, BOTH);
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (takes_slices(governor, tenant)) {
            bulk_tenants++;
            bulk_fractions += share_of(tenant)->fraction;
        }
    }

    bool sliced = governor->tenant_counts.sensitive && bulk_tenants > MAX_BULK_TENANTS;
    /* Feedback would undo the effect of time slices, and of a configured number of WAITs. */
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        share_of(tenant)->exempt =
            (sliced && tenant->class == CLASS_BULK) || has_configured_waits(governor, tenant);
    shares_correct(governor, BOTH, &feedback);
    divide_qps(governor);

    double rounds[] = {find_round(governor, false), find_round(governor, true)};
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
        write_policies(governor, tenant, rounds[has_configured_waits(governor, tenant)],
                       deep_window(governor) * share_of(tenant)->fraction *
                           (has_sensitive_neighbour(governor, tenant) ? SPLIT_WINDOW_FACTOR : 1));
    if (sliced)
        assign_slices(governor, bulk_tenants, bulk_fractions);
    return MILLISECOND;
}
