#include "host/nic/wire/receive.h"

#include "host/nic/wire/demux.h"
#include "host/nic/wire/tunnel_receive.h"
#include "params/network.h"

static bool is_management(const struct packet *packet)
{
    return packet->qpn == MANAGEMENT_QPN && packet->transport == IBV_QPT_UD &&
           packet->source_qpn == MANAGEMENT_QPN && packet->qkey == MANAGEMENT_QKEY &&
           packet->size == MANAGEMENT_BYTES;
}

static void pass_to_cm(struct link *link, const struct parsed_packet *parsed)
{
    const struct tunnel *tunnel = &parsed->av->tunnel;
    struct management_datagram datagram = {.source =
                                               tunnel->network ? tunnel->far : parsed->av->peer,
                                           .network = tunnel->network,
                                           .destination = tunnel->near};

    if (!link_verify(link, parsed->av, parsed->bytes, parsed->size))
        return;
    memcpy(datagram.bytes, parsed->packet.payload, sizeof(datagram.bytes));
    if (send(link->management_fds[0], &datagram, sizeof(datagram), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        link->counters.overflowed_packets++;
}

static void dispatch(struct nic *nic, struct link *link, const struct parsed_packet *parsed)
{
    struct qp *qp = directory_find_qp(nic, parsed->packet.qpn);

    if (likely(qp && demux_accepts(qp, link, parsed))) {
        demux_enqueue(qp, parsed);
    } else if (is_management(&parsed->packet)) {
        pass_to_cm(link, parsed);
    } else {
        link->counters.stray_packets++;
        time_wait_respond(link, parsed);
    }
}

static void split_datagram(struct nic *nic, struct link *link, struct rx_buffer *rx_buffer,
                           struct udp_datagram *datagram, bool is_tunnelled)
{
    struct parsed_packet parsed = {.rx_buffer = rx_buffer, .av = &datagram->av};
    bool is_allowed = peer_list_allows(link->allowed, &datagram->av.peer);
    uint32_t offset = 0;

    do {
        parsed.bytes = datagram->bytes + offset;
        parsed.size = min_u64(datagram->segment_size, datagram->size - offset);
        offset += parsed.size;
        link->counters.received_packets++;
        if (unlikely(!is_allowed))
            link->counters.refused_packets++;
        else if (is_tunnelled ? tunnel_receive(nic, link, &datagram->av, &parsed)
                              : packet_read(&parsed.packet, parsed.bytes, parsed.size))
            dispatch(nic, link, &parsed);
        else
            link->counters.malformed_packets += !is_tunnelled;
    } while (offset < datagram->size);
}

static bool poll_socket(struct nic *nic, struct link *link, const struct udp_socket *socket)
{
    struct udp_datagram datagrams[INBOX_BATCH];
    struct rx_buffer *rx_buffers[INBOX_BATCH];

    for (uint32_t i = 0; i < INBOX_BATCH; i++) {
        rx_buffers[i] = inbox_take_rx_buffer(&link->inbox);
        datagrams[i].bytes = rx_buffers[i]->bytes;
    }

    uint32_t count = udp_receive(socket, datagrams, INBOX_BATCH);
    for (uint32_t i = 0; i < count; i++)
        split_datagram(nic, link, rx_buffers[i], &datagrams[i], socket == &link->tunnel_socket);
    for (uint32_t i = INBOX_BATCH; i-- > 0;)
        inbox_release_rx_buffer(&link->inbox, rx_buffers[i]);
    return count;
}

bool receive_poll(struct nic *nic, struct link *link)
{
    bool has_received = poll_socket(nic, link, &link->socket);

    return (link->tunnel_socket.fd >= 0 && poll_socket(nic, link, &link->tunnel_socket)) ||
           has_received;
}
