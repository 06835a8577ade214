/*
 * Divides an account's maximum rates among its tenants, by weight, and each tenant's among its
 * gates, equally. No party gets more than it needs while another is held back, and a party's need
 * is estimated from what it used in the last epoch.
 */
#include <math.h>

#include "governor/epoch.h"
#include "governor/level.h"

/*
 * A gate that holds no request back needs HEADROOM times what it used, plus a small starting part
 * that lets an idle gate begin.
 */
#define HEADROOM 1.25
#define STARTING_PART (1.0 / 64)
/* Under a maximum rate, a chunk is at most what the rate allows in this time. */
#define BURST_NS MILLISECOND

/* One kind of cap, as it is being divided. */
struct cap_division {
    const struct governor *governor;
    enum cap cap;
    double starting_part; /* For each gate. */
};

static double count_gates(const struct governor_tenant *tenant)
{
    double gates = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        gates++;
    return gates;
}

static double gate_need(const struct cap_division *division, const struct governor_gate *gate)
{
    double used = division->cap == CAP_BITS ? 8 * gate->posted_bytes : gate->posted_requests;

    if (gate->report.held_requests)
        return INFINITY;
    return HEADROOM * used * SECOND / division->governor->span_ns + division->starting_part;
}

static double tenant_need(const struct cap_division *division, const struct governor_tenant *tenant)
{
    uint64_t own = tenant->own.caps[division->cap];
    double need = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        need += gate_need(division, gate);
    return own ? min_double(need, own) : need;
}

/*
 * One party's part. If every need is met, the surplus is divided in proportion to the needs. The
 * result is at least 1, because zero would mean no limit.
 */
static uint64_t part_of(const struct level *level, double weight, double need)
{
    double part = level->free_weight ? level_part(level, weight, need)
                                     : need * level->total / level->bound_sum;

    /* Rounding must not lift the parts' sum over the whole. */
    return max_double((uint64_t)part - ((uint64_t)part >> 40), 1);
}

static void divide_among_gates(struct cap_division division, struct governor_tenant *tenant)
{
    double total = tenant->caps[division.cap];
    struct level level;

    if (!total || list_is_empty(&tenant->gates))
        return;
    division.starting_part = STARTING_PART * total / count_gates(tenant);
    for (level_start(&level, LEVEL_CEILINGS, total); level_refine(&level);) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link)
            level_offer(&level, 1, gate_need(&division, gate));
    }
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        struct gate_policy *policy = &gate->policy;

        policy->caps[division.cap] = part_of(&level, 1, gate_need(&division, gate));
        gate->untimed_cost = 0;
        if (division.cap == CAP_BITS)
            policy->chunk_bytes =
                stricter(policy->chunk_bytes,
                         round_to_chunk(policy->caps[CAP_BITS] / (8.0 * SECOND) * BURST_NS));
    }
}

static void divide_among_tenants(struct cap_division division, struct account_run account)
{
    double total = tenant_at(account.first)->of_account.caps[division.cap], gates = 0;
    struct level level;

    for_each_tenant_of (tenant, account) {
        tenant->caps[division.cap] = tenant->own.caps[division.cap];
        gates += count_gates(tenant);
    }
    if (!total || !gates)
        return;
    division.starting_part = STARTING_PART * total / gates;
    for (level_start(&level, LEVEL_CEILINGS, total); level_refine(&level);) {
        for_each_tenant_of (tenant, account)
            level_offer(&level, weight_of(&tenant->own), tenant_need(&division, tenant));
    }
    for_each_tenant_of (tenant, account)
        tenant->caps[division.cap] =
            stricter(tenant->caps[division.cap],
                     part_of(&level, weight_of(&tenant->own), tenant_need(&division, tenant)));
}

void caps_divide(struct governor *governor)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        struct cap_division division = {.governor = governor, .cap = cap};

        for_each_account (account, governor)
            divide_among_tenants(division, account);
        list_for_each (tenant, &governor->tenants, struct governor_tenant, link)
            divide_among_gates(division, tenant);
    }
}
