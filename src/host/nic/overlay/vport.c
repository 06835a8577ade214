#include "host/nic/overlay/vport.h"

#include <errno.h>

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

int vport_check(const struct vport *vport, struct overlay *overlay, struct reason *reason)
{
    bool is_held = vport_is_held(vport, overlay_lock(overlay));

    overlay_unlock(overlay);
    if (is_held)
        return 0;
    return reason_set(reason, -EACCES,
                      vport->network
                          ? "account '%s' has this endpoint no longer"
                          : "account '%s' is confined to its endpoints; give one of those "
                            "in 'fairverbs net show' to 'fairverbs run --endpoint'",
                      vport->account);
}

void vport_describe(const struct vport *vport, struct device_description *device)
{
    if (!vport->network)
        return;
    for (uint32_t i = 0; i < device->gid_count; i++)
        device->gids[i] = vport->address;
    device->traits.mtu_bytes = min_u64(device->traits.mtu_bytes, vport->mtu_bytes);
}

bool vport_locate(const struct vport *vport, struct overlay *overlay, const void *address,
                  struct net_location *location)
{
    const struct net_location *found =
        net_locate(net_find_network(overlay_lock(overlay), vport->network), address);

    *location = found ? *found : (struct net_location){0};
    overlay_unlock(overlay);
    return found;
}

uint32_t vport_allowed(const struct vport *vport, struct overlay *overlay,
                       const struct net_query *query)
{
    const struct net_table *table = overlay_lock(overlay);
    const struct carried_network *network = net_find_network(table, vport->network);
    uint32_t allowed = vport_is_held(vport, table) && net_locate(network, &query->from) &&
                               net_locate(network, &query->to)
                           ? flows_allowed(&network->flows, query)
                           : 0;

    overlay_unlock(overlay);
    return allowed;
}
