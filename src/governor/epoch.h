/* The steps of a governor's epoch, and their common helpers. Private to this folder. */
#pragma once

#include "base/util.h"
#include "governor/governor.h"

/* The largest chunk while no tenant is sensitive. */
#define COARSE_CHUNK_BYTES (256 * KIB)
/* Posted work cannot be recalled, so a device is given only about this much at a time. */
#define DEEP_WINDOW_NS MILLISECOND
/* From PeRF: the most QPs that it takes to reach a port's message rate. */
#define MAX_NIC_QPS 8

static inline double windowed_max_get(const struct windowed_max *windowed_max)
{
    return max_double(windowed_max->current, windowed_max->previous);
}

/* The flow's base delay, which is its delay with no queue. Zero if it has never been timed. */
static inline double flow_base_ns(const struct governor_flow *flow)
{
    return windowed_max_get(&flow->base) ? 1 / windowed_max_get(&flow->base) : 0;
}

static inline bool gate_is_busy(const struct governor_gate *gate)
{
    return gate->report.busy_qps || gate->report.held_requests;
}

static inline uint64_t round_to_chunk(double size_bytes)
{
    return align_down(clamp_double(size_bytes, CHUNK_MULTIPLE, GIB), CHUNK_MULTIPLE);
}

static inline bool has_active_neighbour(const struct governor *governor,
                                        const struct governor_tenant *tenant)
{
    return governor->tenant_counts.active > (tenant->class != CLASS_IDLE);
}

/* A sensitive tenant on another host counts as a latency tenant. */
static inline bool has_latency_tenant(const struct governor *governor)
{
    return governor->tenant_counts.sensitive > governor->tenant_counts.rate;
}

static inline bool has_sensitive_neighbour(const struct governor *governor,
                                           const struct governor_tenant *tenant)
{
    return governor->tenant_counts.sensitive > class_is_sensitive(tenant->class);
}

/*
 * The chunk size beside a sensitive tenant: the smaller of the operator's and the tenant's
 * settings, or `choice` if neither is set.
 */
static inline uint64_t fine_chunk(const struct governor *governor,
                                  const struct governor_tenant *tenant, uint64_t choice)
{
    uint64_t asked = stricter(governor->settings.chunk_bytes, tenant->chunk_bytes);

    return round_to_chunk(asked ? asked : choice);
}

/* An account is a run of adjacent tenants: from `first`, up to but not including `end`. */
struct account_run {
    struct list *first, *end;
};

static inline struct governor_tenant *tenant_at(struct list *link)
{
    return container_of(link, struct governor_tenant, link);
}

static inline struct account_run account_from(const struct governor *governor, struct list *first)
{
    struct list *end = first;

    while (end != &governor->tenants && tenant_at(end)->account == tenant_at(first)->account)
        end = end->next;
    return (struct account_run){first, end};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the first arguments are names.
#define for_each_account(account, governor)                                             \
    for (struct account_run account = account_from(governor, (governor)->tenants.next); \
         account.first != account.end; account = account_from(governor, account.end))
#define for_each_tenant_of(tenant, account)                           \
    for (struct governor_tenant *tenant = tenant_at((account).first); \
         &tenant->link != (account).end; tenant = tenant_at(tenant->link.next))
// NOLINTEND(bugprone-macro-parentheses)

static inline double weight_of(const struct share_config *config)
{
    return max_u64(config->weight, 1);
}

/* meter.c: updates the flows, the classes, the tenant counts and the port's rates and delays. */
void meter_read(struct governor *governor);
/*
 * The port's rate, in cost per nanosecond. It is too low until the port has been busy under a
 * window.
 */
double meter_rate(const struct governor *governor);

/* latency.c: updates `delay_limit_ns`. */
void latency_steer(struct governor *governor);
/* The most work that the latency target lets the device hold, as a time. It may be infinite. */
double latency_deepest_ns(const struct governor *governor);
/*
 * The queueing delay and the chunk size beside a sensitive tenant, given the mode's
 * defaults. The size is a power of two, with hysteresis around `fine_chunk_bytes`.
 */
double latency_queue_ns(const struct governor *governor, double default_ns);
uint64_t latency_chunk(const struct governor *governor, double default_bytes);

/* deep.c: the cost that fills the port for DEEP_WINDOW_NS, and for at least two round trips. */
double deep_window(const struct governor *governor);
/* The chunk size among bulk tenants. */
uint64_t deep_chunk(const struct governor *governor);
/* Writes the policies of a tenant that has no active neighbour. */
void deep_shape(const struct governor *governor, struct governor_tenant *tenant);

struct feedback {
    double gain;   /* The fraction of an error that one feedback interval corrects. */
    double lowest; /* The lower bound of a correction. The upper bound is 1. */
};

/* service.c: sets each `rate` and `use_per_cost` from `served`. */
void service_measure(struct governor *governor, enum direction direction);
/* The time constant of each `rate`. */
uint64_t service_average_ns(const struct governor *governor);
/* The most bytes that the link can carry per nanosecond, or zero if that is unknown. */
double service_link_rate(const struct governor *governor);

/* These give the bytes of the link that a tenant, and all tenants, use per nanosecond. */
static inline double share_use(const struct share *share)
{
    return share->rate * share->use_per_cost;
}

double service_port_use(const struct governor *governor, enum direction direction);

/* The port is clearly not full below this fraction of its rate. */
#define IDLE_BELOW 0.8
/* Feedback is holding a tenant down if the tenant's correction is below this. */
#define HELD_BELOW 0.7

/* demand.c: clears `backlogged` of each tenant that already gets all that it can use. */
void demand_release(struct governor *governor, enum direction direction,
                    const struct feedback *feedback);

/* shares.c: sets each `fraction` from `backlogged`, and each `correction` from `served`. */
void shares_divide(struct governor *governor, enum direction direction);
void shares_correct(struct governor *governor, enum direction direction,
                    const struct feedback *feedback);
/* Whether the tenant's maximum rate is below its share, so that it could not use more. */
bool share_is_capped(const struct governor *governor, const struct governor_tenant *tenant,
                     const struct share *share);

static inline bool share_contends(const struct governor *governor, const struct share *share)
{
    return governor->epoch < share->contends_until;
}

/*
 * window.c and preempt.c: write the policies of a shared port, and return the next epoch's length.
 */
uint64_t window_decide(struct governor *governor);
uint64_t preempt_decide(struct governor *governor);

/* caps.c: adds the maximum rates to the gates' policies. */
void caps_divide(struct governor *governor);
