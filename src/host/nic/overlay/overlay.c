#include "host/nic/overlay/overlay.h"

#define HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

void overlay_init(struct overlay *overlay, struct engine *engine)
{
    overlay->engine = engine;
    overlay->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    overlay->keyring_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static uint64_t hash_address(const union ibv_gid *address)
{
    return (address->global.subnet_prefix * HASH_MULTIPLIER ^ address->global.interface_id) *
           HASH_MULTIPLIER;
}

const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to)
{
    uint64_t hash = (hash_address(from) >> 20 ^ hash_address(to) >> 32 ^ network) * HASH_MULTIPLIER;
    struct flow_entry *flow = &overlay->flows[(hash >> 40) % OVERLAY_FLOWS];

    if (likely(flow->generation == overlay->generation && flow->network == network &&
               gid_equals(&flow->from, from) && gid_equals(&flow->to, to)))
        return flow;

    const struct carried_network *carried = net_find_network(overlay->table, network);
    *flow = (struct flow_entry){overlay->generation,
                                network,
                                *from,
                                *to,
                                net_locate(carried, from),
                                .destination = net_locate(carried, to)};
    flow->is_allowed =
        flow->source && flow->destination &&
        flows_allowed(&carried->flows, &(struct net_query){*from, *to, .transport = NET_UD});
    overlay->engine->turn.work += carried ? carried->flows.rule_count * sizeof(struct net_rule) : 0;
    return flow;
}
