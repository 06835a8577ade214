#include "host/nic/link/tunnel.h"

#include <errno.h>

int tunnel_attach_vport(struct vport *vport, struct overlay *overlay, const char *endpoint,
                        struct reason *reason)
{
    const struct net_table *table = overlay_lock(overlay);
    const struct local_endpoint *found = net_find_endpoint(table, endpoint);
    const struct link *link = overlay->link;
    struct vport attached = *vport;

    if (found) {
        attached.network = found->network;
        attached.address = found->address;
    }

    bool is_granted = found && vport_is_held(&attached, table), has_host = table && table->has_host;
    overlay_unlock(overlay);
    if (!has_host)
        return reason_set(
            reason, -ENOENT,
            "no intent has a host at this daemon's --address; see 'fairverbs net show'");
    if (!is_granted)
        return reason_set(
            reason, -EACCES,
            "account '%s' has no endpoint '%s' on this host; see 'fairverbs net show'",
            vport->account, endpoint);

    int mtu = link ? link_find_mtu(link, TUNNEL_OVERHEAD_BYTES, (char[IF_NAMESIZE]){0})
                   : LIMIT_DATAGRAM_BYTES;
    if (mtu < 0)
        return reason_set(reason, mtu, "no packet in VXLAN fits this host's interface");
    attached.mtu_bytes = mtu;
    *vport = attached;
    return 0;
}

const struct link *tunnel_route(const struct vport *vport, struct overlay *overlay,
                                const void *address, uint8_t traffic_class,
                                struct address_vector *av)
{
    struct net_path path;
    bool has_path = vport_find_path(vport, overlay_lock(overlay), address, &path);
    const struct link *link = has_path ? overlay->link : NULL;

    if (link)
        *av = link_tunnel_av(link, &path.destination->host, traffic_class,
                             vport_tunnel(vport, &(struct roce_path){path.vni, path.hop_count},
                                          &path.destination->address, 0));
    overlay_unlock(overlay);
    return link;
}

/* The caller holds the overlay's lock. */
static void announce(const struct overlay *overlay, const struct carried_network *network,
                     const union ibv_gid *member, const union ibv_gid *group)
{
    const struct net_table *table = overlay->table;
    /* Every service node must know the members, so that any of them can take over. */
    const union ibv_gid *hosts =
        network->uses_service_nodes ? table->service_nodes : network->hosts;
    uint32_t count = network->uses_service_nodes ? table->service_node_count : network->host_count;
    struct packet packet = {.transport = IBV_QPT_UD,
                            .kind = packet_kind_of_request(IBV_WR_SEND, true, true),
                            .qpn = ANNOUNCEMENT_QPN};

    if (!overlay->link || gid_is_ipv4(group) != gid_is_ipv4(member) || gid_is_broadcast(group))
        return;
    for (uint32_t i = 0; i < count; i++) {
        struct address_vector av = link_tunnel_av(
            overlay->link, &hosts[i], 0,
            (struct tunnel){.network = network->id, .hop_limit = 1, *member, *group});

        if (!gid_equals(&hosts[i], &table->host))
            link_send_now(overlay->link, &av, &packet);
    }
}

void tunnel_announce_group(struct overlay *overlay, const struct vport *vport,
                           const union ibv_gid *group)
{
    const struct carried_network *network = net_find_network(overlay_lock(overlay), vport->network);

    if (network)
        announce(overlay, network, &vport->address, group);
    overlay_unlock(overlay);
}

void tunnel_announce_gateway_groups(struct overlay *overlay)
{
    const struct net_table *table = overlay_lock(overlay);

    for (uint32_t i = 0; table && i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];

        for (uint32_t j = 0; j < network->group_count; j++) {
            const struct gateway_group *group = &network->groups[j];

            if (!j || !gid_equals(&group->address, &group[-1].address))
                announce(overlay, network, &group->member->address, &group->address);
        }
    }
    overlay_unlock(overlay);
}
