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

bool vport_find_path(const struct vport *vport, const struct net_table *table, const void *address,
                     struct net_path *path)
{
    union ibv_gid to;

    memcpy(&to, address, sizeof(to));
    return net_path_from_endpoint(table, vport->network, &vport->address, &to, path) &&
           path->end == NET_PATH_TO_ENDPOINT;
}

uint32_t vport_locate(const struct vport *vport, struct overlay *overlay, const void *address,
                      struct net_location *location)
{
    struct net_path path;
    bool is_found = vport_find_path(vport, overlay_lock(overlay), address, &path);

    *location = is_found ? *path.destination : (struct net_location){0};
    overlay_unlock(overlay);
    return is_found ? path.vni : 0;
}

uint32_t vport_allowed(const struct vport *vport, struct overlay *overlay,
                       const struct net_query *query)
{
    const struct net_table *table = overlay_lock(overlay);
    struct net_path path;
    bool has_path =
        gid_equals(&query->from, &vport->address)
            ? vport_find_path(vport, table, &query->to, &path)
            : net_path_received(table, vport->network, &query->from, &query->to, &path) &&
                  path.source_network;
    uint32_t allowed = has_path && vport_is_held(vport, table) ? net_path_allowed(&path, query) : 0;

    overlay_unlock(overlay);
    return allowed;
}
