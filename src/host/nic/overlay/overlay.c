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

static bool has_service_rules(const struct net_path *path)
{
    const struct flows *stages[NET_MAX_STAGES];

    for (uint32_t i = net_path_stages(path, stages); i--;) {
        for (uint32_t j = 0; j < stages[i]->rule_count; j++) {
            if (stages[i]->rules[j].has_protocol && stages[i]->rules[j].transports >> NET_UD & 1)
                return true;
        }
    }
    return false;
}

/* Completes the query with the flow's addresses, and charges the turn for the rules. */
static bool allows(const struct overlay *overlay, const struct flow_entry *flow,
                   const struct net_path *path, struct net_query query)
{
    query.from = flow->from;
    query.to = flow->to;
    query.transport = NET_UD;
    overlay->engine->turn.work += net_path_rule_count(path) * sizeof(struct net_rule);
    return net_path_allowed(path, &query);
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
    flow->is_allowed = allows(overlay, flow, &path, (struct net_query){0});
    if (!(flow->has_service_rules = has_service_rules(&path)))
        return;
    flow->allows_replies = allows(overlay, flow, &path, (struct net_query){.is_ud_reply = true});
    flow->allows_any_service =
        allows(overlay, flow, &path, (struct net_query){.is_any_port = true});
}

static inline struct flow_entry *lookup(struct overlay *overlay, uint32_t network,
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

/* Returns the number of a remote QP's bit in `addressed`. */
static uint32_t bit_of(const struct qp_acl *acl, const union ibv_gid *address, uint32_t qp_number)
{
    return ((hash_address(address) >> 32 ^ qp_number) * HASH_MULTIPLIER >> 32) %
           (8 * sizeof(acl->addressed));
}

bool overlay_may_send_datagram(const struct flow_entry *flow, struct qp_acl *sender,
                               uint32_t qp_number)
{
    if (likely(!flow->has_service_rules))
        return flow->is_allowed;

    uint32_t bit = bit_of(sender, &flow->to, qp_number);
    sender->addressed[bit / 64] |= UINT64_C(1) << bit % 64;
    /* No daemon decides for a plain VXLAN peer or a physical peer. */
    if (!flow->destination->is_routed)
        return flow->is_allowed || (sender->service.port && flow->allows_replies);
    return flow->allows_replies || flow->allows_any_service;
}

bool overlay_admits_datagram(struct overlay *overlay, uint32_t network, const union ibv_gid *from,
                             const union ibv_gid *to, const struct qp_acl *receiver,
                             uint32_t source_qp_number)
{
    struct flow_entry *flow = lookup(overlay, network, from, to, false);
    uint16_t port = receiver->service.port;

    if (likely(!flow->has_service_rules))
        return flow->is_allowed;

    uint32_t bit = bit_of(receiver, from, source_qp_number);
    if (flow->allows_replies && receiver->addressed[bit / 64] >> bit % 64 & 1)
        return true;
    if (port && port != flow->last_port) {
        struct net_path path;

        net_path_received(overlay->table, network, from, to, &path);
        flow->allows_last_port = allows(overlay, flow, &path, (struct net_query){.port = port});
        flow->last_port = port;
    }
    return port ? flow->allows_last_port : flow->is_allowed;
}
