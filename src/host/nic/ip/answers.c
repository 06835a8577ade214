#include "host/nic/ip/answers.h"

/*
 * Hosts forward by IP address alone, so the answer for any reachable address is right, also for an
 * address behind a router. Answering for other addresses would only delay the sender's error.
 */
static bool is_reachable(const struct ip_interface *interface, const union ibv_gid *target)
{
    const struct vport *vport = &interface->vport;
    struct net_path path;

    if (*interface->router)
        return true;
    return !gid_equals(target, &vport->address) &&
           net_path_from_endpoint(interface->nic->overlay.table, vport->network, &vport->address,
                                  target, &path) &&
           !(path.destination && path.destination->is_physical);
}

bool ip_answer_neighbour_query(struct ip_interface *interface, uint32_t frame_size)
{
    struct neighbour_query query;

    if (!replies_read_neighbour_query(&query, interface->transmission.headers, frame_size))
        return false;

    /* A query without an asker looks for duplicates of the asker's own address. */
    uint8_t *frame = gid_is_unicast(&query.asker) && is_reachable(interface, &query.target)
                         ? ip_interface_reserve(interface, REPLY_OVERHEAD_BYTES)
                         : NULL;
    if (frame) {
        uint32_t size = replies_write_neighbour(&query, frame);

        /* An uplink's MAC address does not follow from the address that the uplink asks from. */
        memcpy(frame, interface->transmission.headers + ETH_ALEN, ETH_ALEN);
        ip_interface_commit(interface, size, true);
    }
    return true;
}

void ip_answer_at_port(struct ip_interface *interface, const uint8_t *bytes)
{
    const struct ip_packet *packet = &interface->transmission.packet;
    uint8_t *frame = packet->icmp == ICMP_KIND_ECHO_REQUEST && !packet->is_fragment
                         ? ip_interface_reserve(interface, REPLY_OVERHEAD_BYTES + packet->size)
                         : NULL;

    if (frame)
        ip_interface_commit(interface, replies_write_echo(packet, bytes, frame), true);
}

/* Returns the address of the port through which the router reaches `peer`, or NULL. */
static const union ibv_gid *port_toward(const struct net_router *router, const union ibv_gid *peer)
{
    const struct net_route *back = net_router_lookup(router, peer);

    for (uint32_t i = 0; back && i < router->route_count; i++) {
        if (router->routes[i].kind == NET_ROUTE_CONNECTED &&
            router->routes[i].network == back->network)
            return &router->routes[i].via;
    }
    return NULL;
}

void ip_answer_with_error(struct ip_interface *interface, enum icmp_error error,
                          uint32_t earlier_hops)
{
    const struct ip_transmission *transmission = &interface->transmission;
    const struct ip_packet *packet = &transmission->packet;
    const struct net_router *router = &transmission->path.routers[earlier_hops]->logical;
    const union ibv_gid *port = port_toward(router, &packet->source);

    interface->nic->engine->turn.work += router->route_count * sizeof(*router->routes);
    if (!port || packet->icmp == ICMP_KIND_ERROR || packet->is_later_fragment)
        return;

    uint8_t *frame = ip_interface_reserve(interface, REPLY_OVERHEAD_BYTES + IP_MAX_HEADERS_BYTES);
    if (frame)
        ip_interface_commit(
            interface,
            replies_write_error(error, port, packet, transmission->headers + ETH_HLEN, frame),
            true);
}
