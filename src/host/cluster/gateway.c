#include "host/cluster/gateway.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "params/network.h"
#include "roce/icrc.h"

#define PACKETS_PER_TURN 64

static int watch(const struct gateway *gateway, int fd, struct door *door)
{
    struct epoll_event event = {EPOLLIN, .data.ptr = door};

    return epoll_ctl(gateway->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int gateway_open(struct gateway *gateway, struct nic *nic)
{
    gateway->nic = nic;
    gateway->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    list_init(&gateway->doors);

    int error = gateway->epoll_fd < 0 ? -errno : 0;
    for (uint32_t i = 0; !error && i < nic->link_count; i++)
        error = watch(gateway, nic->links[i]->gateway_fds[1], NULL);
    return error;
}

static void close_door(struct door *door)
{
    if (door->socket.fd >= 0)
        udp_close(&door->socket);
    list_remove(&door->link);
    free(door);
}

void gateway_close(struct gateway *gateway)
{
    list_for_each (door, &gateway->doors, struct door, link)
        close_door(door);
    if (gateway->epoll_fd >= 0)
        close(gateway->epoll_fd);
}

static struct door *find_door(const struct gateway *gateway, uint32_t network,
                              const union ibv_gid *address)
{
    list_for_each (door, &gateway->doors, struct door, link) {
        if (door->network == network && gid_equals(&door->socket.address.ip, address))
            return door;
    }
    return NULL;
}

static void open_door(struct gateway *gateway, uint32_t network, const union ibv_gid *ip)
{
    struct udp_address address = {*ip, .port = ROCE_UDP_PORT};
    struct door *known = find_door(gateway, network, ip);
    struct door *door = known ? known : malloc(sizeof(*door));

    if (!door || (known && known->socket.fd >= 0))
        return;
    if (!known)
        list_append(&gateway->doors, &door->link);
    door->network = network;

    int error = udp_open(&door->socket, &address);
    if (!error && (error = watch(gateway, door->socket.fd, door)))
        udp_close(&door->socket);
    if (error)
        door->socket = (struct udp_socket){-1, address};
    if (error && !known)
        log_line("warning: the gateway cannot stand for %s: %s; give this host that address",
                 ip_format(ip).text, strerror(-error));
}

static bool is_exposed_here(const struct carried_network *network,
                            const struct net_location *location)
{
    return location && network->has_gateway_here && location->is_exposed;
}

void gateway_arrange(struct gateway *gateway)
{
    const struct net_table *table = overlay_lock(&gateway->nic->overlay);

    list_for_each (door, &gateway->doors, struct door, link) {
        const struct carried_network *network = net_find_network(table, door->network);

        if (!is_exposed_here(network, net_locate(network, &door->socket.address.ip)))
            close_door(door);
    }
    for (uint32_t i = 0; table && i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];

        for (uint32_t j = 0; network->has_gateway_here && j < network->location_count; j++) {
            if (is_exposed_here(network, &network->locations[j]))
                open_door(gateway, network->id, &network->locations[j].address);
        }
    }
    overlay_unlock(&gateway->nic->overlay);
}

static void let_in(const struct net_table *table, struct link *link, const struct door *door,
                   const struct udp_datagram *datagram)
{
    const struct address_vector *come = &datagram->av;
    const struct carried_network *network = net_find_network(table, door->network);
    const struct net_location *from = net_locate(network, &come->peer);
    const struct net_location *to = net_locate(network, &door->socket.address.ip);
    struct ip_fields fields = link_fields_in(&door->socket, come);

    if (!from || !from->is_physical || !from->is_here || !is_exposed_here(network, to) ||
        !link_reaches(link, &to->host)) {
        link->stray_management++;
        return;
    }

    struct address_vector av = link_tunnel_av(
        link, &to->host, come->traffic_class,
        (struct tunnel){network->id, .hop_limit = come->hop_limit, from->address, to->address});
    av.traffic_class = come->traffic_class;
    for (uint32_t at = 0; at < datagram->size; at += datagram->segment_size) {
        uint32_t size = min_u64(datagram->segment_size, datagram->size - at);
        struct packet packet;

        if (packet_read(&packet, datagram->bytes + at, size) &&
            icrc_is_good(&fields, datagram->bytes + at, size))
            link_relay(link, &av, datagram->bytes + at, size);
        else
            link->malformed_management++;
    }
}

/* Each of these two returns whether there was a packet. */
static bool relay_inward(struct gateway *gateway, const struct door *door)
{
    struct overlay *overlay = &gateway->nic->overlay;
    struct udp_datagram datagram = {.bytes = gateway->room};

    if (!udp_receive(&door->socket, &datagram, 1))
        return false;

    const struct net_table *table = overlay_lock(overlay);
    if (overlay->link)
        let_in(table, overlay->link, door, &datagram);
    overlay_unlock(overlay);
    return true;
}

static bool relay_outward(struct gateway *gateway, struct link *link)
{
    struct address_vector come;
    struct iovec parts[] = {{&come, sizeof(come)}, {gateway->room, sizeof(gateway->room)}};
    ssize_t size = recvmsg(link->gateway_fds[1],
                           &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_DONTWAIT);

    if (size < (ssize_t)sizeof(come))
        return false;

    const struct door *door = find_door(gateway, come.tunnel.network, &come.tunnel.far);
    struct address_vector av = {come.tunnel.near, ROCE_UDP_PORT, come.traffic_class,
                                .hop_limit = come.tunnel.hop_limit};
    if (door && door->socket.fd >= 0)
        link_send_written(&door->socket, &av, gateway->room, size - sizeof(come));
    else
        link->stray_management++;
    return true;
}

static bool relay_one(struct gateway *gateway, const struct door *door)
{
    bool has_relayed = door && relay_inward(gateway, door);

    for (uint32_t i = 0; !door && i < gateway->nic->link_count; i++)
        has_relayed |= relay_outward(gateway, gateway->nic->links[i]);
    return has_relayed;
}

void gateway_relay(struct gateway *gateway)
{
    struct epoll_event events[16];
    int count = epoll_wait(gateway->epoll_fd, events, ARRAY_SIZE(events), 0);

    for (int i = 0; i < count; i++) {
        for (int left = PACKETS_PER_TURN; left && relay_one(gateway, events[i].data.ptr); left--)
            continue;
    }
}
