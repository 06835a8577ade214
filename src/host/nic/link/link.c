#include "host/nic/link/link.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "params/network.h"
#include "roce/icrc.h"

static_assert(NETWORK_DEFAULT_PORT == ROCE_UDP_PORT, "the default is the standard's");

static void explain_open_error(int error, const struct udp_address *address, struct reason *reason)
{
    reason_set(reason, error, "cannot use UDP port %u of %s: %s", address->port,
               ip_format(&address->ip).text,
               error == -EADDRNOTAVAIL ? "it is not an address of this host"
               : error == -EADDRINUSE  ? "it is in use, perhaps by another daemon or by Soft-RoCE"
               : error == -EINVAL      ? "a link-local address needs %INTERFACE after it"
                                       : strerror(-error));
}

static int open_pairs(struct link *link)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link->management_fds))
        return -errno;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link->gateway_fds)) {
        int error = -errno;

        close(link->management_fds[0]);
        close(link->management_fds[1]);
        return error;
    }
    setsockopt(link->gateway_fds[0], SOL_SOCKET, SO_SNDBUF, &(int){4 * MIB}, sizeof(int));
    return 0;
}

struct link *link_open(struct overlay *overlay, const struct udp_address *address,
                       const struct peer_list *allowed, struct reason *reason)
{
    struct link *link = calloc(1, sizeof(*link));
    int error = link ? udp_open(&link->socket, address) : -ENOMEM;

    if (!error && (error = open_pairs(link)))
        udp_close(&link->socket);
    if (error) {
        explain_open_error(error, address, reason);
        free(link);
        return NULL;
    }
    link->engine = overlay->engine;
    link->overlay = overlay;
    link->tunnel_socket.fd = -1;
    link->allowed = allowed;
    link->most_paths = UINT32_MAX;
    pthread_mutex_init(&link->lock, NULL);
    list_init(&link->hosts);
    outbox_init(&link->outbox, link);
    inbox_init(&link->inbox);
    return link;
}

void link_close(struct link *link)
{
    udp_close(&link->socket);
    if (link->tunnel_socket.fd >= 0)
        udp_close(&link->tunnel_socket);
    for (size_t i = 0; i < 2; i++) {
        close(link->management_fds[i]);
        close(link->gateway_fds[i]);
    }
    free(link);
}

/*
 * Only a full XRC WRITE with an immediate needs room for an XRCETH besides the other headers. That
 * packet is left out, so that it cannot halve the MTU of an interface that is sized exactly for RC.
 */
int link_find_mtu(const struct link *link, uint32_t tunnel_bytes, char interface[IF_NAMESIZE])
{
    int interface_mtu = udp_find_interface(&link->socket, interface);
    int overhead = (gid_is_ipv4(&link->socket.address.ip) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES) +
                   UDP_HEADER_BYTES + (int)tunnel_bytes + PACKET_OVERHEAD_BYTES - XRCETH_BYTES;

    for (enum ibv_mtu mtu = IBV_MTU_4096; mtu >= IBV_MTU_256; mtu--) {
        if ((int)mtu_bytes(mtu) + overhead <= interface_mtu)
            return (int)mtu_bytes(mtu);
    }
    return interface_mtu < 0 ? interface_mtu : -EMSGSIZE;
}

bool link_reaches(const struct link *link, const union ibv_gid *peer)
{
    return gid_is_ipv4(peer) == gid_is_ipv4(&link->socket.address.ip) && gid_is_unicast(peer) &&
           peer_list_allows(link->allowed, peer);
}

/* A packet that bypasses the outbox, with room for all that a tunnel adds. */
struct packet_buffer {
    uint8_t bytes[TUNNEL_OVERHEAD_BYTES + PACKET_MAX_BYTES];
    uint32_t size;
};

static bool send_bytes(const struct udp_socket *socket, const struct address_vector *av,
                       uint8_t *bytes, uint32_t size)
{
    return udp_send(socket, &(struct udp_datagram){*av, bytes, size, size}, 1) == 1;
}

/*
 * Adds the ICRC and any VXLAN prefix to a packet of `size` bytes, which starts after the room for
 * the prefix.
 */
static void encapsulate(const struct link *link, const struct address_vector *av,
                        struct packet_buffer *buffer, uint32_t size)
{
    struct ip_fields fields = link_fields_out(&link->socket, av);
    uint32_t prefix = link_prefix_size(av);

    icrc_write(&fields, buffer->bytes + prefix, size);
    if (prefix) {
        vxlan_write(av->tunnel.network, &fields, size, buffer->bytes);
        vxlan_set_replicate(buffer->bytes, av->tunnel.replicates);
    }
    buffer->size = prefix + size;
}

static void build_packet(const struct link *link, const struct address_vector *av,
                         const struct packet *packet, struct packet_buffer *buffer)
{
    uint8_t *bytes = buffer->bytes + link_prefix_size(av);
    uint32_t size = packet_write(packet, bytes);

    if (packet->size)
        memcpy(bytes + packet_headers_size(packet), packet->payload, packet->size);
    encapsulate(link, av, buffer, size);
}

/* Adds a trailer if the packet goes through a tunnel to a daemon. */
static void sign(struct keyring *keyring, bool is_on_engine, const struct address_vector *av,
                 struct packet_buffer *buffer)
{
    struct tunnel_peer *tunnel_peer = link_find_tunnel_peer(keyring, av);

    if (!tunnel_peer)
        return;
    keyring_sign(tunnel_peer, is_on_engine ? &keyring->signer : &keyring->shared_signer,
                 buffer->bytes, buffer->size);
    buffer->size += TUNNEL_TRAILER_BYTES;
}

static bool send_off_engine(const struct link *link, const struct address_vector *av,
                            struct packet_buffer *buffer)
{
    struct overlay *overlay = link->overlay;

    pthread_mutex_lock(&overlay->keyring_lock);
    sign(overlay->keyring, false, av, buffer);
    pthread_mutex_unlock(&overlay->keyring_lock);
    return link_reaches(link, &av->peer) &&
           send_bytes(&link->socket, av, buffer->bytes, buffer->size);
}

bool link_send_now(const struct link *link, const struct address_vector *av,
                   const struct packet *packet)
{
    struct packet_buffer buffer;

    build_packet(link, av, packet, &buffer);
    return send_off_engine(link, av, &buffer);
}

bool link_send_on_engine(const struct link *link, const struct address_vector *av,
                         const struct packet *packet)
{
    struct packet_buffer buffer;

    build_packet(link, av, packet, &buffer);
    sign(link->overlay->keyring, true, av, &buffer);
    return link_reaches(link, &av->peer) &&
           send_bytes(&link->socket, av, buffer.bytes, buffer.size);
}

bool link_relay(const struct link *link, const struct address_vector *av, const uint8_t *packet,
                uint32_t size)
{
    struct packet_buffer buffer;

    memcpy(buffer.bytes + link_prefix_size(av), packet, size);
    encapsulate(link, av, &buffer, size);
    return send_off_engine(link, av, &buffer);
}

bool link_send_written(const struct udp_socket *socket, const struct address_vector *av,
                       uint8_t *packet, uint32_t size)
{
    struct ip_fields fields = link_fields_out(socket, av);

    icrc_write(&fields, packet, size);
    return send_bytes(socket, av, packet, size);
}

bool link_verify(struct link *link, const struct address_vector *av, const uint8_t *bytes,
                 uint32_t size)
{
    if (av->tunnel.is_verified)
        return true;

    struct ip_fields fields = link_fields_in(&link->socket, av);
    bool is_good = icrc_is_good(&fields, bytes, size);

    link->counters.corrupt_packets += !is_good;
    return is_good;
}
