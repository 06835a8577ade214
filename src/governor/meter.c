/*
 * Turns the gates' reports into measurements: each flow's service and delay, each tenant's class,
 * and the port's peak rates and base delay. Tenants write the reports, so every figure is bounded
 * before it is used.
 */
#include "governor/epoch.h"

/* The most that any counter is believed to grow per nanosecond. For bytes, that is 8 Tb/s. */
#define MAX_GROWTH 1000.0
#define MAX_QPS (UINT64_C(1) << 24)
#define MAX_DELAY_NS SECOND
/* A windowed maximum lasts one or two periods, so that it follows a path or a link that changes. */
#define PERIOD_NS SECOND
/*
 * Completions arrive in batches, so a rate sample spans at least this long and this many round
 * trips.
 */
#define SAMPLE_NS (2 * MILLISECOND)
#define SAMPLE_RTTS 4
/* 1 Mb/s, in cost per nanosecond. */
#define MIN_RATE 0.000125
#define BUSY_BURST_REQUESTS 192
/* The most that a latency tenant with many QPs has outstanding on each, and uses of the port. */
#define SHALLOW_REQUESTS 2
#define LIGHT_LOAD 0.125

static double growth(const struct governor *governor, uint64_t count, uint64_t previous)
{
    /* A program may post far more at once than a port carries in a short epoch. */
    double limit = MAX_GROWTH * max_u64(governor->span_ns, MILLISECOND);

    return count > previous ? min_double(count - previous, limit) : 0;
}

static void windowed_max_update(struct windowed_max *windowed_max, double value)
{
    windowed_max->current = max_double(windowed_max->current, value);
}

/* Starts a new period. If the last period had no sample, the older maximum is kept. */
static void windowed_max_rotate(struct windowed_max *windowed_max)
{
    if (windowed_max->current)
        *windowed_max = (struct windowed_max){.previous = windowed_max->current};
}

static void read_delay(struct governor *governor, struct governor_flow *flow,
                       const struct direction_report *report)
{
    for (size_t class = 0; class < DELAY_CLASSES; class ++) {
        uint64_t delay_ns = min_u64(report->least_delay_ns[class], MAX_DELAY_NS);

        if (delay_ns)
            windowed_max_update(&governor->burst_rate,
                                min_double((double)(UINT64_C(1) << class) / delay_ns, MAX_GROWTH));
        if (delay_ns && (!flow->delay_ns || delay_ns < flow->delay_ns)) {
            flow->delay_ns = flow->latest_delay_ns = delay_ns;
            flow->ns_per_cost = (double)delay_ns / (UINT64_C(1) << class);
        }
    }
}

static void read_flow(struct governor *governor, struct governor_gate *gate,
                      enum direction direction)
{
    const struct direction_report *report = &gate->report.directions[direction];
    const struct direction_report *previous = &gate->previous.directions[direction];
    struct governor_flow *flow = &gate->flows[direction];
    /*
     * Delays are valid only if the gate ran under a window, and has seen the current policy.
     * Without a window, a gate neither times requests nor learns promptly of their completion.
     */
    bool is_timed = gate->policy.window[direction] && gate->report.epoch == gate->policy.epoch;

    flow->served = growth(governor, report->completed_cost, previous->completed_cost);
    flow->stopped = report->window_stops > previous->window_stops;
    flow->stuck = !flow->served && report->posted_cost > report->completed_cost;
    flow->delay_ns = 0;
    if (is_timed)
        read_delay(governor, flow, report);
    if (!flow->delay_ns)
        return;
    if (!flow_base_ns(flow))
        governor->wants_drain = true;
    windowed_max_update(&flow->base, 1.0 / flow->delay_ns);
    governor->sample.cost[direction] += flow->served;
    governor->sample.longest_delay_ns = max_u64(governor->sample.longest_delay_ns, flow->delay_ns);
}

static void sum_up_flows(const struct governor *governor, struct governor_tenant *tenant)
{
    tenant->longest_base_ns = 0;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        for (const struct governor_flow *flow = gate->flows; flow < gate->flows + DIRECTION_COUNT;
             flow++) {
            tenant->longest_base_ns = max_double(tenant->longest_base_ns, flow_base_ns(flow));
            if (flow->served)
                tenant->served_ns = governor->now_ns;
        }
    }
}

/*
 * Small requests drain in microseconds, so even a gate that saturates the port has nothing
 * outstanding now and then. It still counts as always busy if its bursts are long.
 */
static bool was_always_busy(const struct governor *governor, const struct governor_gate *gate)
{
    double bursts = growth(governor, gate->report.bursts, gate->previous.bursts);

    return bursts ? gate->requests >= bursts * BUSY_BURST_REQUESTS : gate_is_busy(gate);
}

/* The gate's outstanding requests, estimated from the mean cost of its recent requests. */
static double count_outstanding(const struct gate_report *report, double mean_cost)
{
    double cost = 0;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        cost += (double)report->directions[direction].posted_cost -
                (double)report->directions[direction].completed_cost;
    return max_double(cost, 0) / mean_cost + report->held_requests;
}

/*
 * A program that waits for replies on many QPs is never without work, but it still keeps each send
 * queue short. It counts as making a burst for each request, unless it is a real load on the port.
 */
static bool is_light_and_shallow(const struct governor *governor,
                                 const struct governor_tenant *tenant, double requests)
{
    double mean_cost = tenant->request_bytes + COST_PER_REQUEST, outstanding = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        outstanding += count_outstanding(&gate->report, mean_cost);
    return requests * mean_cost < LIGHT_LOAD * meter_rate(governor) * governor->span_ns &&
           outstanding <= SHALLOW_REQUESTS * (double)tenant->busy_qps;
}

static void read_tenant(struct governor *governor, struct governor_tenant *tenant)
{
    double requests = 0, size_bytes = 0, bursts = 0;

    tenant->live = tenant->always_busy = false;
    tenant->busy_qps = 0;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        const struct gate_report *report = &gate->report, *previous = &gate->previous;

        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            read_flow(governor, gate, direction);
        gate->requests = growth(governor, report->requests, previous->requests);
        gate->posted_bytes = growth(governor, report->posted_bytes, previous->posted_bytes);
        gate->posted_requests = growth(governor, report->requests - report->held_requests,
                                       previous->requests - previous->held_requests);

        requests += gate->requests;
        size_bytes += growth(governor, report->requested_bytes, previous->requested_bytes);
        bursts += growth(governor, report->bursts, previous->bursts);
        tenant->always_busy |= was_always_busy(governor, gate);
        tenant->live |= report->live_qps > 0;
        tenant->busy_qps += min_u64(report->busy_qps, MAX_QPS);
        gate->previous = *report;
    }
    if (requests)
        tenant->request_bytes = size_bytes / requests;
    if (is_light_and_shallow(governor, tenant, requests))
        bursts = requests;
    classifier_observe(&tenant->classifier, requests, size_bytes, bursts, governor->now_ns);
    tenant->class =
        tenant->live ? classifier_class(&tenant->classifier, governor->now_ns) : CLASS_IDLE;
}

/*
 * Adds to the sample of request rates. The sample shows one QP's peak rate only if that QP had the
 * port to itself and never ran out of work.
 */
static void sample_requests(struct governor *governor)
{
    double requests = 0;
    uint64_t busy_qps = 0;
    bool always_busy = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        busy_qps += tenant->busy_qps;
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            requests += tenant->class == CLASS_RATE ? gate->requests : 0;
            always_busy |= tenant->always_busy;
        }
    }
    governor->sample.requests += requests;
    governor->sample.shared |= busy_qps != 1 || !always_busy;
}

static void sample_rates(struct governor *governor)
{
    sample_requests(governor);
    governor->sample.span_ns += governor->span_ns;

    double span_ns = governor->sample.span_ns;
    if (span_ns < max_u64(SAMPLE_NS, SAMPLE_RTTS * governor->sample.longest_delay_ns))
        return;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        windowed_max_update(&governor->cost_rate, governor->sample.cost[direction] / span_ns);
    windowed_max_update(&governor->request_rate, governor->sample.requests / span_ns);
    if (!governor->sample.shared)
        windowed_max_update(&governor->qp_request_rate, governor->sample.requests / span_ns);
    memset(&governor->sample, 0, sizeof(governor->sample));
}

static void start_period(struct governor *governor)
{
    bool loaded = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
                windowed_max_rotate(&gate->flows[direction].base);
                loaded |= tenant->always_busy || gate->flows[direction].stopped;
            }
        }
    }
    /* Low rates on a port that no tenant tries to fill do not show that the port is slower. */
    if (loaded) {
        windowed_max_rotate(&governor->cost_rate);
        windowed_max_rotate(&governor->burst_rate);
        windowed_max_rotate(&governor->request_rate);
        windowed_max_rotate(&governor->qp_request_rate);
    }
    governor->period_start_ns = governor->now_ns;
    governor->wants_drain = true;
}

static void find_round_trips(struct governor *governor)
{
    uint64_t base_ns = 0, rtt_ns = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
                base_ns = stricter(base_ns, flow_base_ns(&gate->flows[direction]));
                rtt_ns = stricter(rtt_ns, gate->flows[direction].delay_ns);
            }
        }
    }
    governor->base_rtt_ns = base_ns;
    if (rtt_ns)
        governor->rtt_ns = rtt_ns;
}

void meter_read(struct governor *governor)
{
    uint32_t remote = governor->has_remote_neighbour;

    governor->tenant_counts = (struct tenant_counts){remote, remote, remote, 0};
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        read_tenant(governor, tenant);
        sum_up_flows(governor, tenant);
        governor->tenant_counts.live += tenant->live;
        governor->tenant_counts.active += tenant->class != CLASS_IDLE;
        governor->tenant_counts.sensitive += class_is_sensitive(tenant->class);
        governor->tenant_counts.rate += tenant->class == CLASS_RATE;
    }
    sample_rates(governor);
    if (governor->now_ns - governor->period_start_ns >= PERIOD_NS)
        start_period(governor);
    find_round_trips(governor);
}

double meter_rate(const struct governor *governor)
{
    double configured = governor->settings.nic_rate_bps / (8.0 * SECOND);

    return clamp_double(configured ? configured : windowed_max_get(&governor->cost_rate), MIN_RATE,
                        MAX_GROWTH);
}
