#include "host/nic/control/failover.h"

#include "host/nic/control/qp_acl.h"

static enum gateway_state judge(const struct overlay *overlay, const union ibv_gid *host,
                                uint32_t network)
{
    if (gid_equals(host, &overlay->table->host))
        return unready_networks_include(&overlay->unready, network) ? GATEWAY_UNREADY : GATEWAY_UP;

    const struct tunnel_peer *peer = keyring_find(overlay->keyring, host);
    if (!peer || peer->health.state == HEALTH_DOWN)
        return GATEWAY_DOWN;
    if (unready_networks_include(&peer->health.unready, network))
        return GATEWAY_UNREADY;
    /* A host that has not had time to answer is presumed to be up. */
    return peer->health.state == HEALTH_RECOVERING ? GATEWAY_RECOVERING : GATEWAY_UP;
}

bool failover_choose(struct overlay *overlay)
{
    const struct net_table *table = overlay->table;
    bool has_changed = false;

    for (uint32_t i = 0; table && i < table->redundant_count; i++) {
        struct net_location *location = table->redundant[i].location;
        enum gateway_state *states = location->gateway_states;

        for (size_t j = 0; j < ARRAY_SIZE(location->gateways); j++)
            states[j] = judge(overlay, &location->gateways[j], table->redundant[i].network);

        const union ibv_gid *active = &location->gateways[states[1] > states[0]];
        has_changed |= !gid_equals(active, &location->host);
        location->host = *active;
        location->is_here = gid_equals(active, &table->host);
    }
    overlay->generation += has_changed;
    return has_changed;
}

struct choice_call {
    struct overlay *overlay;
    const struct unready_networks *unready;
    bool has_changed;
};

static void choose_on_engine(void *argument)
{
    struct choice_call *call = argument;

    call->overlay->unready = *call->unready;
    call->has_changed = failover_choose(call->overlay);
}

bool failover_follow(struct nic *nic, const struct unready_networks *unready)
{
    struct overlay *overlay = &nic->overlay;
    struct choice_call call = {overlay, .unready = unready};

    if (!atomic_exchange(&overlay->has_health_changed, false) &&
        memcmp(unready, &overlay->unready, sizeof(*unready)) == 0)
        return false;
    pthread_rwlock_wrlock(&overlay->lock);
    engine_call(nic->engine, choose_on_engine, &call);
    pthread_rwlock_unlock(&overlay->lock);
    if (!call.has_changed)
        return false;
    log_line("a gateway has taken over from another; 'fairverbs net show' names the active ones");
    qp_acl_reapply_all(nic);
    return true;
}
