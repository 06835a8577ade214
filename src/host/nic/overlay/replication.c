#include "host/nic/overlay/replication.h"

/* A cursor holds a stage in its top bits, and below them an index into that stage's array. */
#define INDEX_BITS 24

enum stage {
    STAGE_OWN_GATEWAY,
    STAGE_CHOICE,
    STAGE_MEMBERS,
    STAGE_DAEMONS,
    STAGE_PLAIN_PEERS,
    STAGE_END,
};

struct walk {
    const struct overlay *overlay;
    const struct carried_network *network;
    const union ibv_gid *group;
    bool is_broadcast;
    enum stage stage;
    uint32_t index;
};

const union ibv_gid *replication_choose_node(const struct overlay *overlay,
                                             const struct carried_network *network)
{
    const struct net_table *table = overlay->table;

    if (!network->uses_service_nodes)
        return NULL;
    if (table->is_service_node)
        return &table->host;
    /* Each network starts at another node, which spreads the networks over the nodes. */
    for (uint32_t i = 0; i < table->service_node_count; i++) {
        const union ibv_gid *node =
            &table->service_nodes[(network->id - 1 + i) % table->service_node_count];
        const struct tunnel_peer *peer = keyring_find(overlay->keyring, node);

        if (peer && peer->health.state == HEALTH_UP)
            return node;
    }
    return NULL;
}

static const union ibv_gid *enter(struct walk *walk, enum stage stage)
{
    walk->stage = stage;
    walk->index = 0;
    return NULL;
}

/* A gateway reaches its physical peers through a tunnel to itself. */
static const union ibv_gid *visit_own_gateway(struct walk *walk)
{
    enter(walk, STAGE_CHOICE);
    return walk->group && net_find_gateway_group(walk->network, walk->group)
               ? &walk->overlay->table->host
               : NULL;
}

static const union ibv_gid *choose(struct walk *walk)
{
    const struct overlay *overlay = walk->overlay;
    const union ibv_gid *node = replication_choose_node(overlay, walk->network);

    if (node && !overlay->table->is_service_node) {
        enter(walk, STAGE_PLAIN_PEERS);
        return node;
    }
    /* In a network that uses service nodes, only those nodes hear of the members. */
    bool knows_members =
        (node || !walk->network->uses_service_nodes) &&
        remote_members_are_complete(&overlay->remote_members, overlay->engine->now_ns);
    return enter(walk, knows_members && !walk->is_broadcast ? STAGE_MEMBERS : STAGE_DAEMONS);
}

static const union ibv_gid *visit_member(struct walk *walk)
{
    const union ibv_gid *host =
        remote_members_next(&walk->overlay->remote_members, walk->network->id, walk->group,
                            &walk->index, walk->overlay->engine->now_ns);

    if (!host)
        return enter(walk, STAGE_END);
    walk->index++;
    /* The host may have left the network since its announcement. */
    return net_is_carried_by(walk->network, host) ? host : NULL;
}

static const union ibv_gid *visit_daemon(struct walk *walk)
{
    if (walk->index >= walk->network->host_count)
        return enter(walk, STAGE_PLAIN_PEERS);

    const union ibv_gid *host = &walk->network->hosts[walk->index++];
    return keyring_find(walk->overlay->keyring, host) ? host : NULL;
}

/* The receivers apply the rules, which a plain VXLAN peer cannot do. */
static const union ibv_gid *visit_plain_peer(struct walk *walk)
{
    const struct flows *flows = &walk->network->flows;

    return walk->is_broadcast && !flows->rule_count && flows->allows_by_default &&
                   walk->index < walk->network->plain_host_count
               ? &walk->network->plain_hosts[walk->index++]
               : enter(walk, STAGE_END);
}

bool replication_next(const struct overlay *overlay, const struct carried_network *network,
                      const union ibv_gid *group, uint32_t *cursor,
                      struct replication_target *target)
{
    static const union ibv_gid *(*const steps[STAGE_END])(struct walk *) = {
        visit_own_gateway, choose, visit_member, visit_daemon, visit_plain_peer};
    struct walk walk = {overlay,
                        network,
                        group,
                        !group || gid_is_broadcast(group),
                        *cursor >> INDEX_BITS,
                        *cursor % (1U << INDEX_BITS)};

    *target = (struct replication_target){0};
    while (network && !target->host && walk.stage < STAGE_END) {
        target->replicates = walk.stage == STAGE_CHOICE;
        target->host = steps[walk.stage](&walk);
    }
    *cursor = walk.stage << INDEX_BITS | walk.index;
    return target->host;
}

bool replication_admits(const struct overlay *overlay, const struct net_location *source,
                        const struct address_vector *av)
{
    const struct net_table *table = overlay->table;

    if (gid_equals(&source->host, &av->peer))
        return true;

    const struct carried_network *network = net_find_network(table, av->tunnel.network);
    return av->tunnel.is_verified && network && network->uses_service_nodes &&
           net_is_service_node(table, &av->peer) && !net_is_local(source);
}
