#include "host/daemon/roll_call.h"

#include <stdlib.h>

struct roll_call {
    struct status_header *header;
    struct tenant_status *rows;
    const struct tenant **tenants; /* Each row's. */
    const struct registry *registry;
    struct tenant_counters *totals;
};

static void describe_on_engine(const struct port_tenant *tenant, uint64_t now_ns,
                               struct tenant_status *row)
{
    row->class = classifier_class(&tenant->classifier, now_ns);
    row->contexts = tenant->held.contexts;
    row->qps = tenant->held.qps;
    row->cqs = tenant->held.cqs;
    row->mrs = tenant->held.mrs;
    row->registered_bytes = tenant->held.registered_bytes;
    row->moved_bytes = tenant->held.moved_bytes;
    row->counters = tenant->counters;
}

/* On the engine's thread. */
static void finish_rows(void *argument)
{
    const struct roll_call *roll_call = argument;
    uint64_t now_ns = clock_now_ns();

    roll_call->header->now_ns = now_ns;
    memcpy(roll_call->totals, roll_call->registry->departed, sizeof(roll_call->registry->departed));
    list_for_each (tenant, &roll_call->registry->tenants, struct tenant, link)
        registry_add_counters(roll_call->registry, tenant, roll_call->totals);
    for (uint32_t i = 0; i < roll_call->header->tenant_count; i++) {
        const struct tenant *tenant = roll_call->tenants[i];
        struct tenant_status *row = &roll_call->rows[i];

        if (row->port < roll_call->registry->engine->port_count)
            describe_on_engine(&tenant->ports[row->port], now_ns, row);
        if (tenant->gated[row->port])
            gated_tenant_describe(tenant->gated[row->port], now_ns, row);
    }
}

static void add_rows(struct roll_call *roll_call, const struct tenant *tenant)
{
    for (uint64_t ports = tenant->used_ports; ports; ports &= ports - 1) {
        uint32_t index = roll_call->header->tenant_count++;
        struct tenant_status *row = &roll_call->rows[index];

        row->id = tenant->id;
        row->port = __builtin_ctzll(ports);
        row->weight = terms_weight(&tenant->terms);
        row->class_is_pinned = tenant->terms.values[TERM_CLASS] != CLASS_IDLE;
        row->limits = tenant->limits;
        row->limits.max_rate_bps = tenant->terms.values[TERM_MAX_RATE];
        memcpy(row->name, tenant->name, sizeof(row->name));
        memcpy(row->account, tenant->account->name, sizeof(row->account));
        roll_call->tenants[index] = tenant;
    }
}

struct tenant_status *roll_call_take(struct registry *registry, const struct caller *caller,
                                     struct status_header *header,
                                     struct tenant_counters totals[LIMIT_DEVICES])
{
    struct roll_call roll_call = {.header = header, .registry = registry, .totals = totals};
    size_t most = 1;

    pthread_mutex_lock(&registry->lock);
    list_for_each (tenant, &registry->tenants, struct tenant, link)
        most += __builtin_popcountll(tenant->used_ports);
    roll_call.rows = calloc(most, sizeof(*roll_call.rows));
    roll_call.tenants = calloc(most, sizeof(const struct tenant *));
    if (roll_call.rows && roll_call.tenants) {
        *header = (struct status_header){.port_count = registry->ports.count};
        list_for_each (tenant, &registry->tenants, struct tenant, link) {
            if (caller_sees(caller, tenant->owner, tenant->account->name))
                add_rows(&roll_call, tenant);
        }
        engine_call(registry->engine, finish_rows, &roll_call);
    } else {
        free(roll_call.rows);
        roll_call.rows = NULL;
    }
    pthread_mutex_unlock(&registry->lock);
    free(roll_call.tenants);
    return roll_call.rows;
}
