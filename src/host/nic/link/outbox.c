#include "host/nic/link/outbox.h"

#include <errno.h>

#include "host/nic/link/link.h"
#include "roce/icrc.h"

void outbox_init(struct outbox *outbox, struct link *link)
{
    outbox->link = link;
    outbox->most_segments = UDP_MOST_SEGMENTS;
}

uint8_t *outbox_payload(struct outbox *outbox, uint32_t prefix_bytes, const struct packet *packet)
{
    return outbox->bytes + outbox->used + prefix_bytes + packet_headers_size(packet);
}

static bool may_extend(const struct outbox *outbox, const struct udp_datagram *batch,
                       const struct address_vector *av, uint32_t size)
{
    return gid_equals(&batch->av.peer, &av->peer) &&
           tunnel_equals(&batch->av.tunnel, &av->tunnel) &&
           batch->av.tunnel.replicates == av->tunnel.replicates &&
           batch->av.traffic_class == av->traffic_class && batch->av.hop_limit == av->hop_limit &&
           size <= batch->segment_size && batch->size % batch->segment_size == 0 &&
           batch->size + size <= UDP_LARGEST_BYTES &&
           batch->size < outbox->most_segments * batch->segment_size;
}

/* Adds the `size` bytes that follow those in use, and flushes the outbox if it is then full. */
static void append(struct outbox *outbox, const struct packet_hook *hook,
                   const struct udp_socket *socket, const struct address_vector *av, uint32_t size)
{
    struct udp_datagram *next = &outbox->datagrams[outbox->count];

    if (outbox->count && may_extend(outbox, next - 1, av, size)) {
        next[-1].size += size;
    } else {
        *next = (struct udp_datagram){*av, outbox->bytes + outbox->used, size, size};
        outbox->count++;
        outbox->link->engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
    outbox->hook = hook;
    outbox->socket = socket;
    outbox->used += size;
    outbox->link->engine->turn.work += link_work(size);
    if (outbox->count == UDP_MOST_DATAGRAMS ||
        outbox->used > OUTBOX_BYTES - TUNNEL_OVERHEAD_BYTES - PACKET_MAX_BYTES)
        outbox_flush(outbox);
}

void outbox_add(struct outbox *outbox, const struct packet_hook *hook,
                const struct udp_socket *socket, const struct address_vector *av,
                const struct packet *packet)
{
    uint8_t *bytes = outbox->bytes + outbox->used;
    uint32_t prefix = link_prefix_size(av), size = prefix + packet_write(packet, bytes + prefix);

    if (link_find_tunnel_peer(outbox->link->overlay->keyring, av))
        size += TUNNEL_TRAILER_BYTES;
    if (transport_is_reliable(packet->transport) && packet->kind.role == ROLE_REQUEST &&
        !verb_has_response(packet->kind.verb))
        outbox->last_request = bytes + prefix;
    append(outbox, hook, socket, av, size);
}

void outbox_add_frame(struct outbox *outbox, const struct udp_socket *socket,
                      const struct address_vector *av, uint32_t size)
{
    struct keyring *keyring = outbox->link->overlay->keyring;
    struct tunnel_peer *tunnel_peer = link_find_tunnel_peer(keyring, av);

    if (tunnel_peer) {
        keyring_sign(tunnel_peer, &keyring->signer, outbox_next_frame(outbox), size);
        size += TUNNEL_TRAILER_BYTES;
    }
    append(outbox, NULL, socket, av, size);
}

static uint32_t packets_in(const struct udp_datagram *batch)
{
    return (batch->size + batch->segment_size - 1) / batch->segment_size;
}

/* Writes each packet's ICRC, VXLAN prefix and tag, and gives the packet to any capture. */
static void finalize_packets(const struct outbox *outbox, const struct udp_datagram *batch)
{
    struct ip_fields fields = link_fields_out(outbox->socket, &batch->av);
    struct keyring *keyring = outbox->link->overlay->keyring;
    struct tunnel_peer *tunnel_peer = link_find_tunnel_peer(keyring, &batch->av);
    uint32_t prefix = link_prefix_size(&batch->av);
    uint32_t added = prefix + (tunnel_peer ? TUNNEL_TRAILER_BYTES : 0);
    bool is_tapped = outbox->hook->taps->count;

    for (uint32_t offset = 0; offset < batch->size; offset += batch->segment_size) {
        uint32_t size = min_u64(batch->segment_size, batch->size - offset) - added;
        uint8_t *packet = batch->bytes + offset + prefix;

        /* A tag covers everything that an ICRC does, so only a capture would read the ICRC. */
        if (tunnel_peer && !is_tapped)
            memset(packet + size - ICRC_BYTES, 0, ICRC_BYTES);
        else
            icrc_write(&fields, packet, size);
        if (unlikely(is_tapped))
            packet_hook_record(outbox->hook, NULL,
                               &(struct captured_packet){fields, packet, size, size});
        if (!prefix)
            fields.identification++;
        else if (offset && size + added == batch->segment_size)
            memcpy(packet - prefix, batch->bytes, prefix);
        else
            vxlan_write(batch->av.tunnel.network, &fields, size, packet - prefix);
        if (unlikely(batch->av.tunnel.replicates))
            vxlan_set_replicate(packet - prefix, true);
        if (tunnel_peer)
            keyring_sign(tunnel_peer, &keyring->signer, packet - prefix, prefix + size);
    }
}

void outbox_flush(struct outbox *outbox)
{
    struct link_counters *counters = &outbox->link->counters;
    const struct udp_datagram *batch = outbox->datagrams, *end = batch + outbox->count;

    if (outbox->last_request)
        packet_ask_for_ack(outbox->last_request);
    for (const struct udp_datagram *each = batch; outbox->hook && each < end; each++)
        finalize_packets(outbox, each);
    while (batch < end) {
        int sent = udp_send(outbox->socket, batch, end - batch);

        if (sent == -EIO)
            outbox->most_segments = 1;
        if (sent < 0)
            counters->unsent_packets += packets_in(batch++);
        for (; sent > 0; sent--)
            counters->sent_packets += packets_in(batch++);
    }
    outbox->count = outbox->used = 0;
    outbox->last_request = NULL;
}
