#include "host/nic/vport.h"

#include <errno.h>

#include "host/nic/engine.h"
#include "host/nic/link.h"

bool vport_is_held(const struct vport *vport, const struct net_table *table)
{
    if (!vport->network) {
        const struct net_account *account = net_find_account(table, vport->account);

        return !account || !account->is_confined;
    }

    const struct net_location *location =
        net_locate(net_find_network(table, vport->network), &vport->address);
    return location && strcmp(location->account, vport->account) == 0;
}

int vport_check(const struct vport *vport, struct engine *engine, struct reason *reason)
{
    bool is_held = vport_is_held(vport, overlay_lock(&engine->overlay));

    overlay_unlock(&engine->overlay);
    if (is_held)
        return 0;
    return reason_set(reason, -EACCES,
                      vport->network
                          ? "account '%s' has this endpoint no longer"
                          : "account '%s' is confined to its endpoints; give one of those "
                            "in 'fairverbs net show' to 'fairverbs run --endpoint'",
                      vport->account);
}

int vport_attach(struct vport *vport, struct engine *engine, const char *endpoint,
                 struct reason *reason)
{
    const struct net_table *table = overlay_lock(&engine->overlay);
    const struct local_endpoint *found = net_find_endpoint(table, endpoint);
    const struct link *link = engine->overlay.link;
    struct vport taken = *vport;

    if (found) {
        taken.network = found->network;
        taken.address = found->address;
    }

    bool is_given = found && vport_is_held(&taken, table), has_host = table && table->has_host;
    overlay_unlock(&engine->overlay);
    if (!has_host)
        return reason_set(
            reason, -ENOENT,
            "no intent has a host at this daemon's --address; see 'fairverbs net show'");
    if (!is_given)
        return reason_set(
            reason, -EACCES,
            "account '%s' has no endpoint '%s' on this host; see 'fairverbs net show'",
            vport->account, endpoint);

    int mtu = link ? link_find_mtu(link, TUNNEL_OVERHEAD_BYTES, (char[IF_NAMESIZE]){0})
                   : LIMIT_DATAGRAM_BYTES;
    if (mtu < 0)
        return reason_set(reason, mtu, "no packet in VXLAN fits this host's interface");
    taken.mtu_bytes = mtu;
    *vport = taken;
    return 0;
}

void vport_describe(const struct vport *vport, struct device_description *device)
{
    if (!vport->network)
        return;
    for (uint32_t i = 0; i < device->gid_count; i++)
        device->gids[i] = vport->address;
    device->traits.mtu_bytes = min_u64(device->traits.mtu_bytes, vport->mtu_bytes);
}

bool vport_locate(const struct vport *vport, struct engine *engine, const void *address,
                  struct net_location *location)
{
    const struct net_location *found =
        net_locate(net_find_network(overlay_lock(&engine->overlay), vport->network), address);

    *location = found ? *found : (struct net_location){0};
    overlay_unlock(&engine->overlay);
    return found;
}

uint32_t vport_allowed(const struct vport *vport, struct engine *engine,
                       const struct net_query *query)
{
    const struct net_table *table = overlay_lock(&engine->overlay);
    const struct carried_network *network = net_find_network(table, vport->network);
    uint32_t allowed = vport_is_held(vport, table) && net_locate(network, &query->from) &&
                               net_locate(network, &query->to)
                           ? flows_allowed(&network->flows, query)
                           : 0;

    overlay_unlock(&engine->overlay);
    return allowed;
}

const struct link *vport_route(const struct vport *vport, struct engine *engine,
                               const void *address, uint8_t traffic_class,
                               struct address_vector *av)
{
    const struct net_location *peer =
        net_locate(net_find_network(overlay_lock(&engine->overlay), vport->network), address);
    const struct link *link = peer ? engine->overlay.link : NULL;

    if (link)
        *av =
            link_tunnel_av(link, &peer->host, traffic_class,
                           (struct tunnel){vport->network, .near = vport->address, peer->address});
    overlay_unlock(&engine->overlay);
    return link;
}
