#include "governor/governor.h"

#include "governor/epoch.h"

/* The epoch's length while nothing is shaped. Only classes and maximum rates need updates then. */
#define IDLE_EPOCH_NS (20 * MILLISECOND)
/* `gate_policy.overdue_ns` is this many round trips, and at least MIN_OVERDUE_NS. */
#define OVERDUE_RTTS 8
#define MIN_OVERDUE_NS (2 * MILLISECOND)

void governor_init(struct governor *governor, const struct governor_settings *settings)
{
    *governor = (struct governor){.settings = *settings};
    list_init(&governor->tenants);
}

void governor_add_tenant(struct governor *governor, struct governor_tenant *tenant)
{
    *tenant = (struct governor_tenant){.own.weight = 1, .of_account.weight = 1};
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        tenant->shares[direction].correction = 1;
    list_init(&tenant->gates);
    list_append(&governor->tenants, &tenant->link);
}

void governor_remove_tenant(struct governor_tenant *tenant)
{
    list_remove(&tenant->link);
}

void governor_add_gate(struct governor_tenant *tenant, struct governor_gate *gate)
{
    *gate = (struct governor_gate){0};
    list_append(&tenant->gates, &gate->link);
}

void governor_remove_gate(struct governor_gate *gate)
{
    list_remove(&gate->link);
}

/* Sorts the tenants by account. Insertion sort is linear here, since accounts seldom change. */
static void group_accounts(struct governor *governor)
{
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct list *place = tenant->link.previous;

        while (place != &governor->tenants && tenant_at(place)->account > tenant->account)
            place = place->previous;
        list_remove(&tenant->link);
        list_prepend(place, &tenant->link);
    }
}

/* Returns whether there is any gate. */
static bool clear_policies(struct governor *governor)
{
    bool any = false;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        list_for_each (gate, &tenant->gates, struct governor_gate, link) {
            gate->policy = (struct gate_policy){.epoch = governor->epoch};
            gate->untimed_cost = 0;
            any = true;
        }
    }
    return any;
}

static void set_overdue(const struct governor *governor, struct governor_tenant *tenant)
{
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        uint64_t rtt_ns = governor->rtt_ns;

        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            rtt_ns = max_u64(rtt_ns, gate->flows[direction].latest_delay_ns);
        gate->policy.overdue_ns = max_u64(OVERDUE_RTTS * rtt_ns, MIN_OVERDUE_NS);
    }
}

/* Writes the policies. Returns the next epoch's length. */
static uint64_t shape(struct governor *governor)
{
    uint64_t length_ns = governor->settings.shaping == SHAPING_WINDOW ? window_decide(governor)
                                                                      : preempt_decide(governor);

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (!has_active_neighbour(governor, tenant))
            deep_shape(governor, tenant);
        set_overdue(governor, tenant);
    }
    return length_ns;
}

uint64_t governor_run(struct governor *governor, uint64_t now_ns)
{
    uint64_t length_ns = IDLE_EPOCH_NS;

    governor->span_ns = governor->epoch ? max_u64(now_ns - governor->now_ns, 1) : MILLISECOND;
    governor->now_ns = now_ns;
    meter_read(governor);
    governor->epoch++;
    if (!clear_policies(governor))
        return NEVER;
    group_accounts(governor);
    latency_steer(governor);
    if (governor->settings.shaping != SHAPING_NONE && governor->tenant_counts.live)
        length_ns = shape(governor);
    /* With no shares to adjust, run less often. A tenant's first QP triggers an early epoch. */
    if (governor->tenant_counts.active == 0 || governor->tenant_counts.live == 1)
        length_ns = max_u64(length_ns, IDLE_EPOCH_NS / 4);
    caps_divide(governor);
    return now_ns + length_ns;
}
