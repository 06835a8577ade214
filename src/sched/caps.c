/* Divides a tenant's maximum rate among its gates. */
#include "sched/epoch.h"

/* A gate that is not held back gets this many times what it used, and a little to start from. */
#define HEADROOM 1.25
#define STARTING_PART (1.0 / 16)
/* A chunk is as much as the rate allows in this time. */
#define BURST_NS MILLISECOND

/* What the gate needs, or zero if it could use an even part or more. */
static uint64_t modest_need_bps(const struct governor *governor, const struct governor_gate *gate,
                                uint64_t even_bps)
{
    double used_bps = 8.0 * SECOND * gate->posted_bytes / governor->span_ns;
    double need_bps = HEADROOM * used_bps + STARTING_PART * even_bps + 1;

    return gate->report.held_requests || need_bps >= even_bps ? 0 : (uint64_t)need_bps;
}

void caps_divide(const struct governor *governor, struct governor_tenant *tenant)
{
    uint64_t gates = 0, greedy_gates = 0, spare_bps = tenant->own.max_rate_bps;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        gates++;
    if (!tenant->own.max_rate_bps || !gates)
        return;
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        gate->policy.max_rate_bps =
            modest_need_bps(governor, gate, tenant->own.max_rate_bps / gates);
        spare_bps -= gate->policy.max_rate_bps;
        greedy_gates += !gate->policy.max_rate_bps;
    }
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        struct gate_policy *policy = &gate->policy;

        if (!greedy_gates)
            policy->max_rate_bps += spare_bps / gates;
        else if (!policy->max_rate_bps)
            policy->max_rate_bps = max_u64(spare_bps / greedy_gates, 1);
        policy->chunk_bytes = stricter(
            policy->chunk_bytes, whole_chunk(policy->max_rate_bps / (8.0 * SECOND) * BURST_NS));
    }
}
