#include "host/cluster/gateway.h"

#include <errno.h>
#include <sys/epoll.h>

#include "host/cluster/multicast_socket.h"
#include "roce/icrc.h"

#define PACKETS_PER_BATCH 64

int gateway_open(struct gateway *gateway, struct nic *nic)
{
    int error = gateway_proxies_open(&gateway->proxies);

    gateway->nic = nic;
    for (uint32_t i = 0; !error && i < nic->link_count; i++) {
        if (epoll_ctl(gateway->proxies.epoll_fd, EPOLL_CTL_ADD, nic->links[i]->gateway_fds[1],
                      &(struct epoll_event){.events = EPOLLIN}))
            error = -errno;
    }
    return error;
}

void gateway_close(struct gateway *gateway)
{
    gateway_proxies_close(&gateway->proxies);
}

static bool has_member(const struct carried_network *network, const union ibv_gid *group,
                       const struct net_location *member)
{
    for (uint32_t i = 0; i < network->group_count; i++) {
        if (network->groups[i].member == member && gid_equals(&network->groups[i].address, group))
            return true;
    }
    return false;
}

/*
 * Returns the host that gets a physical peer's packet, or NULL. Multicast goes to this host's own
 * engine, which knows the members and replicates.
 */
static const union ibv_gid *find_next_host(const struct net_table *table,
                                           const struct gateway_proxy *proxy,
                                           const struct net_location *from)
{
    const struct carried_network *network = net_find_network(table, proxy->network);
    const struct net_location *to = net_locate(network, &proxy->socket.address.ip);

    if (!from || !from->is_physical || !net_is_reached_through(from, &table->host))
        return NULL;
    if (proxy->interface)
        return has_member(network, &proxy->socket.address.ip, from) ? &table->host : NULL;
    return to && to->is_exposed ? &to->host : NULL;
}

/* Checks a datagram from a physical peer, and sends its packets into the tunnel. */
static void encapsulate(const struct net_table *table, struct link *link,
                        const struct gateway_proxy *proxy, const struct udp_datagram *datagram)
{
    const struct address_vector *received = &datagram->av;
    const struct net_location *from =
        net_locate(net_find_network(table, proxy->network), &received->peer);
    const union ibv_gid *host = find_next_host(table, proxy, from);
    struct ip_fields fields = link_fields_in(&proxy->socket, received);
    bool is_multicast = proxy->interface;

    if (!host || !link_reaches(link, host)) {
        link->stray_management++;
        return;
    }
    if (is_multicast && !from->is_here)
        return;

    struct address_vector av = link_tunnel_av(
        link, host, received->traffic_class,
        (struct tunnel){proxy->network, .hop_limit = received->hop_limit, from->address,
                        proxy->socket.address.ip, .replicates = is_multicast});
    av.traffic_class = received->traffic_class;
    for (uint32_t at = 0; at < datagram->size; at += datagram->segment_size) {
        uint32_t size = min_u64(datagram->segment_size, datagram->size - at);
        struct packet packet;

        if (packet_read(&packet, datagram->bytes + at, size) &&
            (!is_multicast || packet.qpn == MULTICAST_QPN) &&
            icrc_is_good(&fields, datagram->bytes + at, size))
            link_relay(link, &av, datagram->bytes + at, size);
        else
            link->malformed_management++;
    }
}

/* This function and the next return whether a packet was waiting. */
static bool relay_inward(struct gateway *gateway, const struct gateway_proxy *proxy)
{
    struct overlay *overlay = &gateway->nic->overlay;
    struct udp_datagram datagram = {.bytes = gateway->buffer};

    if (!udp_receive(&proxy->socket, &datagram, 1))
        return false;

    const struct net_table *table = overlay_lock(overlay);
    if (overlay->link)
        encapsulate(table, overlay->link, proxy, &datagram);
    overlay_unlock(overlay);
    return true;
}

/*
 * Returns whether this host sends a group's datagram from `source` to the physical network. Every
 * member there receives that one packet, so the rules must allow the datagram to all of them.
 */
static bool may_multicast(const struct carried_network *network, const union ibv_gid *source,
                          const union ibv_gid *group)
{
    bool is_active = false;

    for (uint32_t i = 0; network && i < network->group_count; i++) {
        const struct net_location *member = network->groups[i].member;

        if (!gid_equals(&network->groups[i].address, group))
            continue;
        if (!flows_allowed(&network->flows,
                           &(struct net_query){*source, member->address, .transport = NET_UD}))
            return false;
        is_active |= member->is_here;
    }
    return is_active;
}

/* Sends the packet in the buffer once on each interface that leads to a member of the group. */
static void multicast_outward(struct gateway *gateway, const struct gateway_proxy *source,
                              const struct address_vector *av, uint32_t size)
{
    struct overlay *overlay = &gateway->nic->overlay;
    bool is_allowed = may_multicast(net_find_network(overlay_lock(overlay), source->network),
                                    &source->socket.address.ip, &av->peer);

    overlay_unlock(overlay);
    list_for_each (group, &gateway->proxies.all, struct gateway_proxy, link) {
        if (is_allowed && group->network == source->network &&
            gid_equals(&group->socket.address.ip, &av->peer) &&
            multicast_socket_direct(&source->socket, group->interface))
            link_send_written(&source->socket, av, gateway->buffer, size);
    }
}

static bool relay_outward(struct gateway *gateway, struct link *link)
{
    struct address_vector received;
    struct iovec parts[] = {{&received, sizeof(received)},
                            {gateway->buffer, sizeof(gateway->buffer)}};
    ssize_t size = recvmsg(link->gateway_fds[1],
                           &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_DONTWAIT);

    if (size < (ssize_t)sizeof(received))
        return false;

    const struct gateway_proxy *proxy =
        gateway_proxies_find(&gateway->proxies, received.tunnel.network, &received.tunnel.far, 0);
    struct address_vector av = {received.tunnel.near, ROCE_UDP_PORT, received.traffic_class,
                                .hop_limit = received.tunnel.hop_limit};
    if (!proxy || proxy->socket.fd < 0)
        link->stray_management++;
    else if (gid_is_multicast(&av.peer))
        multicast_outward(gateway, proxy, &av, size - sizeof(received));
    else
        link_send_written(&proxy->socket, &av, gateway->buffer, size - sizeof(received));
    return true;
}

/* A NULL `proxy` stands for the sockets on which the engine passes outbound packets. */
static bool relay_one(struct gateway *gateway, const struct gateway_proxy *proxy)
{
    bool has_relayed = proxy && relay_inward(gateway, proxy);

    for (uint32_t i = 0; !proxy && i < gateway->nic->link_count; i++)
        has_relayed |= relay_outward(gateway, gateway->nic->links[i]);
    return has_relayed;
}

void gateway_relay(struct gateway *gateway)
{
    struct epoll_event events[16];
    int count = epoll_wait(gateway->proxies.epoll_fd, events, ARRAY_SIZE(events), 0);

    for (int i = 0; i < count; i++) {
        for (int left = PACKETS_PER_BATCH; left && relay_one(gateway, events[i].data.ptr); left--)
            continue;
    }
}
