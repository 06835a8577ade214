#include "host/cluster/gateway.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "params/network.h"
#include "roce/icrc.h"

#define PACKETS_PER_BATCH 64

static int add_to_epoll(const struct gateway *gateway, int fd, struct gateway_proxy *proxy)
{
    struct epoll_event event = {EPOLLIN, .data.ptr = proxy};

    return epoll_ctl(gateway->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

int gateway_open(struct gateway *gateway, struct nic *nic)
{
    gateway->nic = nic;
    gateway->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    list_init(&gateway->proxies);

    int error = gateway->epoll_fd < 0 ? -errno : 0;
    for (uint32_t i = 0; !error && i < nic->link_count; i++)
        error = add_to_epoll(gateway, nic->links[i]->gateway_fds[1], NULL);
    return error;
}

static void close_proxy(struct gateway_proxy *proxy)
{
    if (proxy->socket.fd >= 0)
        udp_close(&proxy->socket);
    list_remove(&proxy->link);
    free(proxy);
}

void gateway_close(struct gateway *gateway)
{
    list_for_each (proxy, &gateway->proxies, struct gateway_proxy, link)
        close_proxy(proxy);
    if (gateway->epoll_fd >= 0)
        close(gateway->epoll_fd);
}

static struct gateway_proxy *find_proxy(const struct gateway *gateway, uint32_t network,
                                        const union ibv_gid *address)
{
    list_for_each (proxy, &gateway->proxies, struct gateway_proxy, link) {
        if (proxy->network == network && gid_equals(&proxy->socket.address.ip, address))
            return proxy;
    }
    return NULL;
}

static void open_proxy(struct gateway *gateway, uint32_t network, const union ibv_gid *ip)
{
    struct udp_address address = {*ip, .port = ROCE_UDP_PORT};
    struct gateway_proxy *known = find_proxy(gateway, network, ip);
    struct gateway_proxy *proxy = known ? known : malloc(sizeof(*proxy));

    if (!proxy || (known && known->socket.fd >= 0))
        return;
    if (!known)
        list_append(&gateway->proxies, &proxy->link);
    proxy->network = network;

    int error = udp_open(&proxy->socket, &address);
    if (!error && (error = add_to_epoll(gateway, proxy->socket.fd, proxy)))
        udp_close(&proxy->socket);
    if (error)
        proxy->socket = (struct udp_socket){-1, address};
    if (error && !known)
        log_line("warning: the gateway cannot stand for %s: %s; give this host that address",
                 ip_format(ip).text, strerror(-error));
}

static bool is_exposed_here(const struct carried_network *network,
                            const struct net_location *location)
{
    return location && network->has_gateway_here && location->is_exposed;
}

void gateway_update(struct gateway *gateway)
{
    const struct net_table *table = overlay_lock(&gateway->nic->overlay);

    list_for_each (proxy, &gateway->proxies, struct gateway_proxy, link) {
        const struct carried_network *network = net_find_network(table, proxy->network);

        if (!is_exposed_here(network, net_locate(network, &proxy->socket.address.ip)))
            close_proxy(proxy);
    }
    for (uint32_t i = 0; table && i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];

        for (uint32_t j = 0; network->has_gateway_here && j < network->location_count; j++) {
            if (is_exposed_here(network, &network->locations[j]))
                open_proxy(gateway, network->id, &network->locations[j].address);
        }
    }
    overlay_unlock(&gateway->nic->overlay);
}

/* Checks a datagram from a physical peer, and sends its packets into the tunnel. */
static void encapsulate(const struct net_table *table, struct link *link,
                        const struct gateway_proxy *proxy, const struct udp_datagram *datagram)
{
    const struct address_vector *received = &datagram->av;
    const struct carried_network *network = net_find_network(table, proxy->network);
    const struct net_location *from = net_locate(network, &received->peer);
    const struct net_location *to = net_locate(network, &proxy->socket.address.ip);
    struct ip_fields fields = link_fields_in(&proxy->socket, received);

    if (!from || !from->is_physical || !from->is_here || !is_exposed_here(network, to) ||
        !link_reaches(link, &to->host)) {
        link->stray_management++;
        return;
    }

    struct address_vector av = link_tunnel_av(
        link, &to->host, received->traffic_class,
        (struct tunnel){network->id, .hop_limit = received->hop_limit, from->address, to->address});
    av.traffic_class = received->traffic_class;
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
        find_proxy(gateway, received.tunnel.network, &received.tunnel.far);
    struct address_vector av = {received.tunnel.near, ROCE_UDP_PORT, received.traffic_class,
                                .hop_limit = received.tunnel.hop_limit};
    if (proxy && proxy->socket.fd >= 0)
        link_send_written(&proxy->socket, &av, gateway->buffer, size - sizeof(received));
    else
        link->stray_management++;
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
    int count = epoll_wait(gateway->epoll_fd, events, ARRAY_SIZE(events), 0);

    for (int i = 0; i < count; i++) {
        for (int left = PACKETS_PER_BATCH; left && relay_one(gateway, events[i].data.ptr); left--)
            continue;
    }
}
