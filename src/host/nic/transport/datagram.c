#include "host/nic/transport/datagram.h"

#include "host/nic/overlay/replication.h"
#include "host/nic/port/run_queues.h"
#include "host/nic/transport/lookahead.h"
#include "host/nic/transport/loopback.h"
#include "host/nic/transport/loopback_capture.h"
#include "host/nic/transport/request_packet.h"
#include "host/nic/transport/source.h"
#include "host/nic/verbs/directory.h"
#include "params/marking.h"

/* What RoCEv2 adds to a UD payload: the BTH, the DETH and the ICRC. */
#define OVERHEAD_BYTES (BTH_BYTES + 8 + ICRC_BYTES)

static_assert(GRH_IPV4_OFFSET + IPV4_HEADER_BYTES == GRH_BYTES, "the header ends the area");

void datagram_write_header(uint8_t area[GRH_BYTES], const struct ip_fields *fields, uint32_t size)
{
    uint32_t start = GRH_BYTES - ip_header_size(fields);

    memset(area, 0, start);
    ip_write_header(fields, size, area + start);
}

enum ibv_wc_status datagram_prepare(struct qp *qp)
{
    const struct device_description *device = qp->context->device;
    const struct send_work *work = &qp->requester.work;
    struct route *route = &qp->requester.work.route;

    if (work->size > device->traits.mtu_bytes)
        return IBV_WC_LOC_LEN_ERR;
    if (route->source_index >= device->gid_count)
        return IBV_WC_LOC_QP_OP_ERR;

    /* The tenant wrote the route, so the account's limits on marking must be applied here. */
    route->traffic_class =
        marking_clamp_traffic_class(&qp->context->tenant->account->terms, route->traffic_class);
    qp_set_marking(qp, route->traffic_class, route->service_level);

    struct ip_fields fields = request_packet_ip_fields(qp);
    datagram_write_header(qp->packet, &fields,
                          OVERHEAD_BYTES + align_up(work->size, sizeof(uint32_t)) +
                              (work->operation->receive_flags ? sizeof(work->wqe.immediate) : 0));
    qp->requester.next_member = 0;
    return IBV_WC_SUCCESS;
}

static enum verdict receive(struct qp *receiver, const struct message *message,
                            const struct ud_header *header)
{
    enum verdict verdict = responder_receive_datagram(receiver, message, header);

    receiver->context->engine->turn.work += message->remote.length;
    receiver->context->tenant->counters.dropped_packets += verdict == VERDICT_RNR;
    return verdict;
}

enum verdict datagram_receive(struct qp *receiver, const struct packet *packet,
                              const uint8_t *bytes)
{
    struct message message = {
        .operation = operation_find(packet->kind.verb),
        .remote.length = packet->size,
        .immediate = packet->immediate,
        .solicited = packet->solicited,
    };

    return receive(receiver, &message,
                   &(struct ud_header){packet->source_qpn, packet->qkey, bytes});
}

static bool forward_to_receiver(const struct packet_in_transit *transit)
{
    return datagram_receive(transit->qp, &transit->packet, transit->bytes) != VERDICT_NO_BUFFER;
}

static bool is_hooked(const struct qp *qp, const struct qp *receiver)
{
    return packet_hook_is_active(qp_hook(qp)) || packet_hook_is_active(qp_hook(receiver));
}

static bool deliver_through_hook(struct qp *qp, struct qp *receiver)
{
    struct requester *requester = &qp->requester;
    struct packet_in_transit transit = {.qp = receiver,
                                        .forward = forward_to_receiver,
                                        .packet = request_packet_describe_datagram(qp),
                                        .bytes = qp->packet,
                                        .size = GRH_BYTES + requester->work.size};

    if (!requester->has_action) {
        requester->action = packet_hook_choose_action(qp_hook(qp), qp_hook(receiver));
        if (requester->action != PACKET_ACTION_DROP)
            loopback_capture_add_datagram(qp, receiver);
    }
    requester->has_action = !packet_hook_apply(qp_hook(receiver), &transit, requester->action);
    return !requester->has_action;
}

/* Returns false if the delivery must be tried again. `receiver` may be NULL. */
static bool deliver_to(struct qp *qp, struct qp *receiver)
{
    if (!receiver || !loopback_is_reachable(qp, receiver) || receiver->type != IBV_QPT_UD ||
        !qp_is_ready(receiver)) {
        loopback_capture_add_datagram(qp, NULL);
        qp->context->tenant->counters.undeliverable_messages++;
        return true;
    }
    if (unlikely(is_hooked(qp, receiver)))
        return deliver_through_hook(qp, receiver);

    enum verdict verdict =
        receive(receiver, &qp->requester.message,
                &(struct ud_header){qp->number, request_packet_qkey(qp), qp->packet});
    qp->context->tenant->counters.undeliverable_messages += verdict == VERDICT_NO_RESPONSE;
    if (verdict == VERDICT_DONE)
        lookahead_datagram(qp, receiver);
    return verdict != VERDICT_NO_BUFFER;
}

/* Returns the virtual network's result for a datagram from this QP to an address. */
static const struct flow_entry *lookup_flow(struct qp *qp, const union ibv_gid *to)
{
    struct overlay *overlay = &qp->context->nic->overlay;
    const struct vport *vport = &qp->context->vport;
    struct flow_entry *last_flow = &qp->acl.last_flow;

    if (unlikely(last_flow->generation != overlay->generation || !gid_equals(&last_flow->to, to)))
        *last_flow = *overlay_lookup_sent_flow(overlay, vport->network, &vport->address, to);
    return last_flow;
}

/* After the local members, each step sends the datagram to one other host. */
static enum verdict copy_to_other_hosts(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    const struct overlay *overlay = &qp->context->nic->overlay;
    const struct vport *vport = &qp->context->vport;
    const union ibv_gid *group = &requester->work.route.destination;
    uint32_t cursor = requester->next_member - LIMIT_GROUP_MEMBERS;
    struct replication_target target;

    if (gid_is_ipv4(group) != gid_is_ipv4(&vport->address) ||
        !replication_next(overlay, net_find_network(overlay->table, vport->network), group, &cursor,
                          &target))
        return VERDICT_DONE;

    enum verdict verdict = qp->transport->send_datagram(qp, target.host, target.replicates);
    if (verdict != VERDICT_DONE)
        return verdict;
    requester->next_member = LIMIT_GROUP_MEMBERS + cursor;
    return VERDICT_UNFINISHED;
}

/* Each step delivers to one member, so that a large group does not make a long turn. */
static enum verdict deliver_to_group(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct nic *nic = qp->context->nic;
    uint32_t network = qp->context->vport.network;
    const struct multicast_group *group =
        multicast_find(&nic->groups, network, &requester->work.route.destination);

    qp->acl.path = (struct roce_path){network, 0};
    nic->engine->turn.work += sizeof(nic->groups.gids);
    if (!group && !requester->next_member)
        loopback_capture_add_datagram(qp, NULL);
    for (; requester->next_member < LIMIT_GROUP_MEMBERS; requester->next_member++) {
        struct qp *member = group ? group->members[requester->next_member] : NULL;

        if (!member || (network && !lookup_flow(qp, &member->context->vport.address)->is_allowed))
            continue;
        if (!deliver_to(qp, member))
            return VERDICT_NO_BUFFER;
        requester->next_member++;
        return VERDICT_UNFINISHED;
    }
    return network && qp->wire ? copy_to_other_hosts(qp) : VERDICT_DONE;
}

/*
 * In a virtual network the table decides where the destination is. The route's `is_local` is
 * ignored.
 */
static enum verdict deliver_in_network(struct qp *qp, uint32_t number)
{
    const struct flow_entry *flow = lookup_flow(qp, &qp->requester.work.route.destination);

    qp->acl.path = flow->path;

    bool may_send = overlay_may_send_datagram(flow, &qp->acl, number);
    if (may_send && !net_is_local(flow->destination) && qp->wire)
        return qp->transport->send_datagram(qp, &flow->destination->host, false);

    struct qp *receiver = may_send ? directory_find_qp(qp->context->nic, number) : NULL;
    bool is_there = receiver && gid_equals(&receiver->context->vport.address, &flow->to) &&
                    (likely(!flow->has_service_rules) ||
                     overlay_admits_datagram(&qp->context->nic->overlay, flow->path.network,
                                             &flow->from, &flow->to, &receiver->acl, qp->number));
    return deliver_to(qp, is_there ? receiver : NULL) ? VERDICT_DONE : VERDICT_NO_BUFFER;
}

static enum verdict deliver(struct qp *qp)
{
    const struct send_work *work = &qp->requester.work;
    uint32_t number = work->wqe.remote_address & QPN_MASK;

    if (gid_is_group(&work->route.destination))
        return number == MULTICAST_QPN ? deliver_to_group(qp) : VERDICT_DONE;
    if (qp->context->vport.network)
        return deliver_in_network(qp, number);
    if (!work->route.is_local && qp->wire)
        return qp->transport->send_datagram(qp, &work->route.destination, false);

    struct qp *receiver = work->route.is_local ? directory_find_qp(qp->context->nic, number) : NULL;
    return deliver_to(qp, receiver) ? VERDICT_DONE : VERDICT_NO_BUFFER;
}

enum verdict datagram_send(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct turn *turn = &qp->context->engine->turn;

    (void)peer;
    /*
     * Each datagram has its own marking, and must be sent in a turn of the matching traffic class.
     */
    if (unlikely(run_queues_classify(&qp->job) != turn->class)) {
        turn_end(turn);
        return VERDICT_UNFINISHED;
    }
    if (!requester->is_gathered) {
        enum verdict verdict =
            source_copy(qp, requester->offset, qp->packet + GRH_BYTES + requester->offset, size);

        if (verdict != VERDICT_DONE || requester->offset + *size < requester->work.size)
            return verdict;
        requester->is_gathered = true;
    }
    /* The last piece counts as sent only after delivery has been tried at every receiver. */
    *size = requester->work.size - requester->offset;
    return deliver(qp);
}
