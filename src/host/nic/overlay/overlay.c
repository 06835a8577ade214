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

/* RoCE passes only between endpoints, and never through an uplink. */
static void fill_flow(struct overlay *overlay, struct flow_entry *flow)
{
    struct net_path path;

    (flow->is_sent ? net_path_from_endpoint : net_path_received)(overlay->table, flow->network,
                                                                 &flow->from, &flow->to, &path);
    if (!path.source_network)
        return;
    flow->source = path.source;
    flow->source_network = path.source_network->id;
    if (path.end != NET_PATH_TO_ENDPOINT)
        return;
    flow->destination = path.destination;
    flow->path = (struct roce_path){path.vni, path.hop_count};
    flow->is_allowed =
        net_path_allowed(&path, &(struct net_query){flow->from, flow->to, .transport = NET_UD});
    overlay->engine->turn.work += net_path_rule_count(&path) * sizeof(struct net_rule);
}

static inline const struct flow_entry *lookup(struct overlay *overlay, uint32_t network,
                                              const union ibv_gid *from, const union ibv_gid *to,
                                              bool is_sent)
{
    uint64_t hash = (hash_address(from) >> 20 ^ hash_address(to) >> 32 ^ network) * HASH_MULTIPLIER;
    struct flow_entry *flow = &overlay->flows[(hash >> 40) % OVERLAY_FLOWS];

    if (likely(flow->generation == overlay->generation && flow->network == network &&
               flow->is_sent == is_sent && gid_equals(&flow->from, from) &&
               gid_equals(&flow->to, to)))
        return flow;
    *flow = (struct flow_entry){overlay->generation, network, *from, *to, .is_sent = is_sent};
    fill_flow(overlay, flow);
    return flow;
}

const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to)
{
    return lookup(overlay, network, from, to, false);
}

const struct flow_entry *overlay_lookup_sent_flow(struct overlay *overlay, uint32_t network,
                                                  const union ibv_gid *from,
                                                  const union ibv_gid *to)
{
    return lookup(overlay, network, from, to, true);
}
