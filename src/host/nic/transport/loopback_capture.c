#include "host/nic/transport/loopback_capture.h"

#include "host/nic/link/link.h"
#include "host/nic/transport/request_packet.h"
#include "roce/icrc.h"

/* NICs derive their UDP source port from the QP, within the range that starts here. */
#define FIRST_SOURCE_PORT 0xc000

static bool is_tapped(const struct qp *qp, const struct qp *peer)
{
    return packet_hook_is_tapped(qp_hook(qp)) || (peer && packet_hook_is_tapped(qp_hook(peer)));
}

void loopback_capture_begin(struct qp *qp, const struct qp *peer)
{
    qp->requester.capture_mtu = is_tapped(qp, peer) ? mtu_bytes(qp->attributes.path_mtu) : 0;
}

/* If the packet has a size but no `payload`, only its headers are captured. */
static void record(const struct qp *sender, const struct qp *receiver, const struct packet *packet,
                   struct ip_fields fields)
{
    uint8_t bytes[PACKET_MAX_BYTES];
    uint32_t size = packet_write(packet, bytes), headers_size = packet_headers_size(packet);
    bool is_whole = packet->payload || !packet->size;

    fields.source_port = FIRST_SOURCE_PORT | sender->number;
    fields.destination_port = ROCE_UDP_PORT;
    if (packet->payload)
        memcpy(bytes + headers_size, packet->payload, packet->size);
    if (is_whole)
        icrc_write(&fields, bytes, size);
    sender->context->engine->turn.work += link_work(size);
    packet_hook_record(
        qp_hook(sender), receiver ? qp_hook(receiver) : NULL,
        &(struct captured_packet){fields, bytes, size, is_whole ? size : headers_size});
}

static struct ip_fields fields_of(const struct qp *sender)
{
    const struct ibv_global_route *route = &sender->attributes.ah_attr.grh;
    const struct device_description *device = sender->context->device;
    const union ibv_gid *source = &device->gids[route->sgid_index % device->gid_count];

    return (struct ip_fields){
        .source = *source,
        .destination = sender->attributes.ah_attr.is_global ? route->dgid : *source,
        .traffic_class = route->traffic_class,
        .hop_limit = route->hop_limit,
        .flow_label = route->flow_label,
    };
}

static void record_from(const struct qp *sender, const struct qp *receiver, struct packet *packet)
{
    packet->transport = transport_peer_type(sender->type);
    packet->qpn = sender->attributes.dest_qp_num;
    record(sender, receiver, packet, fields_of(sender));
}

static uint32_t psn_at(const struct qp *qp, uint32_t offset)
{
    return psn_add(qp->requester.message.psn, offset / qp->requester.capture_mtu);
}

/*
 * Records the request packet that starts at `offset`. A request that gets a response has only one
 * packet.
 */
static void record_request(const struct qp *qp, const struct qp *peer, uint32_t offset,
                           const uint8_t *payload)
{
    const struct requester *requester = &qp->requester;
    bool has_response = verb_has_response(requester->work.wqe.opcode);
    uint32_t left = has_response ? 0 : requester->work.size - offset;
    struct packet packet =
        request_packet_describe(qp, has_response || offset == 0, left <= requester->capture_mtu);

    packet.psn = psn_at(qp, has_response ? 0 : offset);
    packet.wants_ack = qp_is_reliable(qp) && packet.kind.ends;
    if (!has_response) {
        packet.payload = payload;
        packet.size = min_u64(left, requester->capture_mtu);
    }
    record_from(qp, peer, &packet);
}

/* The MSN is derived from the request's index in the send queue. */
static struct packet response_at(const struct qp *qp, uint32_t offset, uint8_t syndrome)
{
    return packet_acknowledge(psn_at(qp, offset), syndrome,
                              psn_add(qp->requester.executed, syndrome == SYNDROME_ACK));
}

/*
 * Records the packet whose payload, from `offset` to `end`, has been assembled in the QP's
 * `packet`.
 */
static void record_payload(const struct qp *qp, const struct qp *peer, uint32_t offset,
                           uint32_t end)
{
    struct packet response = response_at(qp, offset, SYNDROME_ACK);
    bool ends = end == qp->requester.work.size;

    if (!operation_is_read(qp->requester.work.operation)) {
        record_request(qp, peer, offset, qp->packet);
        if (ends && qp_is_reliable(qp))
            record_from(peer, qp, &response);
        return;
    }
    if (offset == 0)
        record_request(qp, peer, 0, NULL);
    response.kind = (struct packet_kind){ROLE_READ_RESPONSE, 0, offset == 0, ends};
    response.payload = qp->packet;
    response.size = end - offset;
    record_from(peer, qp, &response);
}

void loopback_capture_add(struct qp *qp, const struct qp *peer, const uint8_t *data, uint32_t size)
{
    const struct requester *requester = &qp->requester;
    uint32_t mtu = requester->capture_mtu, offset = requester->offset, end = offset + size;

    do {
        uint32_t start = offset - offset % mtu;
        uint32_t taken = min_u64(end, start + mtu) - offset;

        if (taken)
            memcpy(qp->packet + offset % mtu, data + (offset - requester->offset), taken);
        offset += taken;
        if (offset == start + mtu || offset == requester->work.size)
            record_payload(qp, peer, start, offset);
    } while (offset < end);
}

void loopback_capture_add_exchange(struct qp *qp, const struct qp *peer)
{
    struct packet response = response_at(qp, 0, SYNDROME_ACK);

    record_request(qp, peer, 0, NULL);
    response.kind = packet_kind_of_response(qp->requester.work.wqe.opcode);
    response.original = qp->requester.atomic.original;
    if (peer)
        record_from(peer, qp, &response);
}

void loopback_capture_add_verdict(struct qp *qp, const struct qp *peer, enum verdict verdict)
{
    uint32_t offset = qp->requester.offset - qp->requester.offset % qp->requester.capture_mtu;
    uint8_t syndrome = verdict == VERDICT_RNR ? SYNDROME_RNR | peer->attributes.min_rnr_timer
                                              : verdict_syndrome(verdict);
    struct packet response = response_at(qp, offset, syndrome);

    if (syndrome || verdict == VERDICT_NO_RESPONSE)
        record_request(qp, peer, offset, NULL);
    if (syndrome && qp_is_reliable(qp))
        record_from(peer, qp, &response);
}

void loopback_capture_add_datagram(const struct qp *qp, const struct qp *peer)
{
    struct packet packet = request_packet_describe_datagram(qp);

    if (is_tapped(qp, peer))
        record(qp, peer, &packet, request_packet_ip_fields(qp));
}
