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

static bool may_extend(const struct outbox *outbox, const struct udp_datagram *run,
                       const struct address_vector *av, uint32_t size)
{
    return gid_equals(&run->av.peer, &av->peer) && tunnel_equals(&run->av.tunnel, &av->tunnel) &&
           run->av.traffic_class == av->traffic_class && run->av.hop_limit == av->hop_limit &&
           size <= run->segment_size && run->size % run->segment_size == 0 &&
           run->size + size <= UDP_LARGEST_BYTES &&
           run->size < outbox->most_segments * run->segment_size;
}

void outbox_add(struct outbox *outbox, const struct packet_hook *hook,
                const struct udp_socket *socket, const struct address_vector *av,
                const struct packet *packet)
{
    uint8_t *bytes = outbox->bytes + outbox->used;
    uint32_t prefix = link_prefix_size(av), size = prefix + packet_write(packet, bytes + prefix);
    struct udp_datagram *next = &outbox->datagrams[outbox->count];

    if (link_find_daemon(outbox->link->overlay->keyring, av))
        size += TUNNEL_TRAILER_BYTES;
    if (outbox->count && may_extend(outbox, next - 1, av, size)) {
        next[-1].size += size;
    } else {
        *next = (struct udp_datagram){*av, bytes, size, size};
        outbox->count++;
        outbox->link->engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
    outbox->hook = hook;
    outbox->socket = socket;
    outbox->used += size;
    outbox->link->engine->turn.work += link_work(size);
    if (packet->transport == IBV_QPT_RC && packet->kind.role == ROLE_REQUEST &&
        !verb_has_response(packet->kind.verb))
        outbox->last_request = bytes + prefix;
    if (outbox->count == UDP_MOST_DATAGRAMS ||
        outbox->used > OUTBOX_BYTES - TUNNEL_OVERHEAD_BYTES - PACKET_LARGEST_BYTES)
        outbox_flush(outbox);
}

static uint32_t packets_in(const struct udp_datagram *run)
{
    return (run->size + run->segment_size - 1) / run->segment_size;
}

static void seal(const struct outbox *outbox, const struct udp_datagram *run)
{
    struct ip_fields fields = link_fields_out(outbox->socket, &run->av);
    struct keyring *keyring = outbox->link->overlay->keyring;
    struct tunnel_peer *daemon = link_find_daemon(keyring, &run->av);
    uint32_t prefix = link_prefix_size(&run->av);
    uint32_t added = prefix + (daemon ? TUNNEL_TRAILER_BYTES : 0);
    bool is_tapped = outbox->hook->taps->count;

    for (uint32_t offset = 0; offset < run->size; offset += run->segment_size) {
        uint32_t size = min_u64(run->segment_size, run->size - offset) - added;
        uint8_t *packet = run->bytes + offset + prefix;

        /* A tag covers all that an ICRC does, so only a capture would read the ICRC. */
        if (daemon && !is_tapped)
            memset(packet + size - ICRC_BYTES, 0, ICRC_BYTES);
        else
            icrc_write(&fields, packet, size);
        if (unlikely(is_tapped))
            packet_hook_record(outbox->hook, NULL,
                               &(struct captured_packet){fields, packet, size, size});
        if (!prefix)
            fields.identification++;
        else if (offset && size + added == run->segment_size)
            memcpy(packet - prefix, run->bytes, prefix);
        else
            vxlan_write(run->av.tunnel.network, &fields, size, packet - prefix);
        if (daemon)
            tunnel_peer_sign(daemon, &keyring->signer, packet - prefix, prefix + size);
    }
}

void outbox_flush(struct outbox *outbox)
{
    struct link_counters *counters = &outbox->link->counters;
    const struct udp_datagram *run = outbox->datagrams, *end = run + outbox->count;

    if (outbox->last_request)
        packet_ask_for_ack(outbox->last_request);
    for (const struct udp_datagram *each = run; each < end; each++)
        seal(outbox, each);
    while (run < end) {
        int sent = udp_send(outbox->socket, run, end - run);

        if (sent == -EIO)
            outbox->most_segments = 1;
        if (sent < 0)
            counters->unsent_packets += packets_in(run++);
        for (; sent > 0; sent--)
            counters->sent_packets += packets_in(run++);
    }
    outbox->count = outbox->used = 0;
    outbox->last_request = NULL;
}
