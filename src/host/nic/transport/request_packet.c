#include "host/nic/transport/request_packet.h"

/* If this bit is set in a request's Q_Key, the QP's own Q_Key is used. */
#define OWN_QKEY 0x80000000

struct packet request_packet_describe(const struct qp *qp, bool starts, bool ends)
{
    const struct send_work *work = &qp->requester.work;
    const struct message *message = &qp->requester.message;

    struct packet packet = {
        .transport = transport_peer_type(qp->type),
        .kind = packet_kind_of_request(work->wqe.opcode, starts, ends),
        .solicited = ends && message->solicited && message->operation->takes_receive,
        .remote = message->remote,
        .immediate = message->immediate,
        .compare_add = work->operands.compare_add,
        .swap = work->operands.swap,
        .srq_number = message->srq_number,
    };

    if (unlikely(work->operation->kind == OPERATION_FLUSH)) {
        packet.remote.length = work->flush.size;
        packet.placement = work->flush.placement;
        packet.selectivity = work->flush.selectivity;
    } else if (unlikely(work->operation->kind == OPERATION_ATOMIC_WRITE)) {
        packet.payload = (const uint8_t *)&work->operands.swap;
        packet.size = sizeof(work->operands.swap);
    }
    return packet;
}

struct ip_fields request_packet_ip_fields(const struct qp *qp)
{
    const struct route *route = &qp->requester.work.route;

    return (struct ip_fields){
        .source = qp->context->device->gids[route->source_index],
        .destination = route->destination,
        .traffic_class = route->traffic_class,
        .hop_limit = roce_path_hop_limit(&qp->acl.path, route->hop_limit),
        .flow_label = route->flow_label,
    };
}

uint32_t request_packet_qkey(const struct qp *qp)
{
    uint32_t qkey = qp->requester.work.wqe.rkey;

    return qkey & OWN_QKEY ? qp->attributes.qkey : qkey;
}

struct packet request_packet_describe_datagram(const struct qp *qp)
{
    const struct send_work *work = &qp->requester.work;
    struct packet packet = request_packet_describe(qp, true, true);

    packet.qpn = work->wqe.remote_address & QPN_MASK;
    packet.psn = qp->requester.message.psn;
    packet.qkey = request_packet_qkey(qp);
    packet.source_qpn = qp->number;
    packet.payload = qp->packet + GRH_BYTES;
    packet.size = work->size;
    return packet;
}
