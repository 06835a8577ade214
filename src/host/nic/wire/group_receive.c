#include "host/nic/wire/group_receive.h"

#include "host/nic/wire/demux.h"

static void deliver_to_members(const struct multicast_group *group, struct link *link,
                               const struct net_location *source,
                               const struct parsed_packet *parsed)
{
    const struct carried_network *network = net_find_network(link->overlay->table, group->network);
    struct address_vector av = *parsed->av;
    struct parsed_packet direct = *parsed;

    /* A CNP must go to the sender's host, and not to a service node. */
    av.peer = source->host;
    direct.av = &av;
    for (uint32_t i = 0; i < LIMIT_GROUP_MEMBERS; i++) {
        struct qp *member = group->members[i];
        const struct net_location *location =
            member && source->is_physical ? net_locate(network, &member->context->vport.address)
                                          : NULL;

        if (member && (!source->is_physical || (location && location->is_exposed)) &&
            demux_accepts(member, link, &direct))
            demux_enqueue(member, &direct);
    }
}

bool group_receive(struct nic *nic, struct link *link, const struct net_location *source,
                   const struct parsed_packet *parsed)
{
    const struct address_vector *av = parsed->av;
    const struct tunnel *tunnel = &av->tunnel;

    if (parsed->packet.qpn == ANNOUNCEMENT_QPN) {
        remote_members_refresh(&nic->overlay.remote_members,
                               (struct remote_member){.network = tunnel->network,
                                                      .group = tunnel->near,
                                                      .host = av->peer},
                               nic->engine->now_ns);
        return false;
    }
    if (parsed->packet.qpn != MULTICAST_QPN) {
        link->counters.stray_packets++;
        return false;
    }

    const struct multicast_group *group =
        multicast_find(&nic->groups, tunnel->network, &tunnel->near);
    /* A sender on this host has delivered to the members here, and this copy is for the gateway. */
    if (group && !net_is_local(source))
        deliver_to_members(group, link, source, parsed);
    return source->is_exposed &&
           net_find_gateway_group(net_find_network(nic->overlay.table, tunnel->network),
                                  &tunnel->near);
}
