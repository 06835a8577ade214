#include "host/nic/seat.h"

#include <errno.h>

#include "host/nic/engine.h"
#include "host/nic/link.h"

bool seat_is_held(const struct seat *seat, const struct net_table *table)
{
    if (!seat->network) {
        const struct net_account *account = net_find_account(table, seat->account);

        return !account || !account->is_confined;
    }

    const struct net_location *location =
        net_locate(net_find_network(table, seat->network), &seat->address);
    return location && strcmp(location->account, seat->account) == 0;
}

int seat_check(const struct seat *seat, struct engine *engine, struct reason *reason)
{
    bool is_held = seat_is_held(seat, overlay_hold(&engine->overlay));

    overlay_release(&engine->overlay);
    if (is_held)
        return 0;
    return reason_set(reason, -EACCES,
                      seat->network
                          ? "account '%s' has this endpoint no longer"
                          : "account '%s' is confined to its endpoints; give one of those "
                            "in 'fairverbs net show' to 'fairverbs run --endpoint'",
                      seat->account);
}

int seat_take(struct seat *seat, struct engine *engine, const char *endpoint, struct reason *reason)
{
    const struct net_table *table = overlay_hold(&engine->overlay);
    const struct local_endpoint *found = net_find_endpoint(table, endpoint);
    const struct link *link = engine->overlay.link;
    struct seat taken = *seat;

    if (found) {
        taken.network = found->network;
        taken.address = found->address;
    }

    bool is_given = found && seat_is_held(&taken, table), has_host = table && table->has_host;
    overlay_release(&engine->overlay);
    if (!has_host)
        return reason_set(
            reason, -ENOENT,
            "no intent has a host at this daemon's --address; see 'fairverbs net show'");
    if (!is_given)
        return reason_set(
            reason, -EACCES,
            "account '%s' has no endpoint '%s' on this host; see 'fairverbs net show'",
            seat->account, endpoint);

    int mtu = link ? link_find_mtu(link, TUNNEL_OVERHEAD_BYTES, (char[IF_NAMESIZE]){0})
                   : LIMIT_DATAGRAM_BYTES;
    if (mtu < 0)
        return reason_set(reason, mtu, "no packet in VXLAN fits this host's interface");
    taken.mtu_bytes = mtu;
    *seat = taken;
    return 0;
}

void seat_describe(const struct seat *seat, struct device_description *device)
{
    if (!seat->network)
        return;
    for (uint32_t i = 0; i < device->gid_count; i++)
        device->gids[i] = seat->address;
    device->traits.mtu_bytes = min_u64(device->traits.mtu_bytes, seat->mtu_bytes);
}

bool seat_locate(const struct seat *seat, struct engine *engine, const void *address,
                 struct net_location *location)
{
    const struct net_location *found =
        net_locate(net_find_network(overlay_hold(&engine->overlay), seat->network), address);

    *location = found ? *found : (struct net_location){0};
    overlay_release(&engine->overlay);
    return found;
}

uint32_t seat_allowed(const struct seat *seat, struct engine *engine, const struct net_query *query)
{
    const struct net_table *table = overlay_hold(&engine->overlay);
    const struct carried_network *network = net_find_network(table, seat->network);
    uint32_t allowed = seat_is_held(seat, table) && net_locate(network, &query->from) &&
                               net_locate(network, &query->to)
                           ? flows_allowed(&network->flows, query)
                           : 0;

    overlay_release(&engine->overlay);
    return allowed;
}

const struct link *seat_route(const struct seat *seat, struct engine *engine, const void *address,
                              uint8_t traffic_class, struct heading *heading)
{
    const struct net_location *peer =
        net_locate(net_find_network(overlay_hold(&engine->overlay), seat->network), address);
    const struct link *link = peer ? engine->overlay.link : NULL;

    if (link)
        *heading = link_tunnel_heading(
            link, &peer->host, traffic_class,
            (struct tunnel){seat->network, .near = seat->address, peer->address});
    overlay_release(&engine->overlay);
    return link;
}
