#include "host/nic/link.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/nic/wire.h"
#include "roce/icrc.h"

static_assert(NETWORK_USUAL_PORT == ROCE_UDP_PORT, "the default is the standard's");

static void explain(int error, const struct udp_address *address, struct reason *reason)
{
    reason_set(reason, error, "cannot use UDP port %u of %s: %s", address->port,
               ip_format(&address->ip).text,
               error == -EADDRNOTAVAIL ? "it is not an address of this host"
               : error == -EADDRINUSE  ? "it is in use, perhaps by another daemon or by Soft-RoCE"
               : error == -EINVAL      ? "a link-local address needs %INTERFACE after it"
                                       : strerror(-error));
}

struct link *link_open(struct engine *engine, const struct udp_address *address,
                       const struct peer_list *allowed, struct reason *reason)
{
    struct link *link = calloc(1, sizeof(*link));
    int error = link ? udp_open(&link->socket, address) : -ENOMEM;

    if (!error && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link->management_fds)) {
        error = -errno;
        udp_close(&link->socket);
    }
    if (error) {
        explain(error, address, reason);
        free(link);
        return NULL;
    }
    link->engine = engine;
    link->allowed = allowed;
    link->most_paths = UINT32_MAX;
    pthread_mutex_init(&link->lock, NULL);
    list_init(&link->peers);
    outbox_init(&link->outbox, link);
    inbox_init(&link->inbox);
    return link;
}

void link_close(struct link *link)
{
    udp_close(&link->socket);
    close(link->management_fds[0]);
    close(link->management_fds[1]);
    free(link);
}

int link_find_mtu(const struct link *link, char interface[IF_NAMESIZE])
{
    int interface_mtu = udp_find_interface(&link->socket, interface);
    int overhead = (gid_is_ipv4(&link->socket.address.ip) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES) +
                   UDP_HEADER_BYTES + PACKET_OVERHEAD_BYTES;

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

bool link_send_now(const struct link *link, const struct heading *heading,
                   const struct packet *packet)
{
    uint8_t bytes[PACKET_LARGEST_BYTES];
    uint32_t size = packet_write(packet, bytes);
    struct ip_fields fields = link_fields_out(&link->socket, heading);

    if (packet->size)
        memcpy(bytes + packet_headers_size(packet), packet->payload, packet->size);
    icrc_write(&fields, bytes, size);
    return link_reaches(link, &heading->peer) &&
           udp_send(&link->socket, &(struct udp_datagram){*heading, bytes, size, size}, 1) == 1;
}

bool link_verify(struct link *link, const struct heading *heading, const uint8_t *bytes,
                 uint32_t size)
{
    struct ip_fields fields = link_fields_in(link, heading);
    bool is_good = icrc_is_good(&fields, bytes, size);

    link->counters.corrupt_packets += !is_good;
    return is_good;
}

static bool is_management(const struct packet *packet)
{
    return packet->qpn == MANAGEMENT_QPN && packet->transport == IBV_QPT_UD &&
           packet->source_qpn == MANAGEMENT_QPN && packet->qkey == MANAGEMENT_QKEY &&
           packet->size == MANAGEMENT_BYTES;
}

static void pass_to_manager(struct link *link, const struct arrived *arrived)
{
    struct management_datagram datagram = {.source = arrived->heading->peer};

    if (!link_verify(link, arrived->heading, arrived->bytes, arrived->size))
        return;
    memcpy(datagram.bytes, arrived->packet.payload, sizeof(datagram.bytes));
    if (send(link->management_fds[0], &datagram, sizeof(datagram), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        link->counters.overflowed_packets++;
}

static void sort(struct link *link, const struct arrived *arrived)
{
    struct qp *qp = qp_find(link->engine, arrived->packet.qpn);

    if (likely(qp && wire_expects(qp, link, arrived))) {
        wire_deliver(qp, arrived);
    } else if (is_management(&arrived->packet)) {
        pass_to_manager(link, arrived);
    } else {
        link->counters.stray_packets++;
        epitaph_answer(link, arrived);
    }
}

static void unpack(struct link *link, struct landing *landing, const struct udp_datagram *datagram)
{
    struct arrived arrived = {.landing = landing, .heading = &datagram->heading};
    bool is_allowed = peer_list_allows(link->allowed, &datagram->heading.peer);
    uint32_t offset = 0;

    do {
        arrived.bytes = datagram->bytes + offset;
        arrived.size = min_u64(datagram->segment_size, datagram->size - offset);
        link->counters.received_packets++;
        if (unlikely(!is_allowed))
            link->counters.refused_packets++;
        else if (unlikely(!packet_read(&arrived.packet, arrived.bytes, arrived.size)))
            link->counters.malformed_packets++;
        else
            sort(link, &arrived);
        offset += arrived.size;
    } while (offset < datagram->size);
}

bool link_poll(struct link *link)
{
    struct udp_datagram datagrams[INBOX_BATCH];
    struct landing *landings[INBOX_BATCH];

    for (uint32_t i = 0; i < INBOX_BATCH; i++) {
        landings[i] = inbox_take_landing(&link->inbox);
        datagrams[i].bytes = landings[i]->bytes;
    }

    uint32_t count = udp_receive(&link->socket, datagrams, INBOX_BATCH);
    for (uint32_t i = 0; i < count; i++)
        unpack(link, landings[i], &datagrams[i]);
    for (uint32_t i = INBOX_BATCH; i-- > 0;)
        inbox_release_landing(&link->inbox, landings[i]);
    return count;
}
