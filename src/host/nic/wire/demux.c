#include "host/nic/wire/demux.h"

#include "host/nic/wire/wire.h"
#include "roce/icrc.h"

/*
 * The sender may have applied the rules already. But the sender may not be a daemon, or may have an
 * older table, so apply the rules here too.
 */
static bool passes_acl(const struct qp *qp, struct link *link, const struct parsed_packet *parsed)
{
    const struct tunnel *tunnel = &parsed->av->tunnel;
    const struct vport *vport = &qp->context->vport;
    bool is_denied;

    if (!gid_equals(&tunnel->near, &vport->address) && parsed->packet.qpn != MULTICAST_QPN)
        return false;
    if (parsed->packet.kind.role != ROLE_REQUEST)
        return true;
    if (qp->type == IBV_QPT_UD)
        is_denied = !overlay_admits_datagram(link->overlay, vport->network, &tunnel->far,
                                             &vport->address, &qp->acl, parsed->packet.source_qpn);
    else
        is_denied = qp->acl.denied_in & net_operation_of(parsed->packet.kind.verb);
    link->counters.denied_packets += is_denied;
    return !is_denied;
}

bool demux_accepts(const struct qp *qp, struct link *link, const struct parsed_packet *parsed)
{
    const struct wire *wire = qp->wire;
    const struct packet *packet = &parsed->packet;
    const struct address_vector *av = parsed->av;

    if (!wire || wire->link != link || qp->context->tenant->faults.port_is_down ||
        !qp_is_ready(qp) || av->tunnel.network != qp->context->vport.network)
        return false;
    return (packet->transport == qp->type || packet->kind.role == ROLE_CONGESTION) &&
           (qp->type == IBV_QPT_UD ||
            ((gid_equals(&wire->av.peer, &av->peer) || wire->is_through_gateway) &&
             tunnel_is_reverse_of(&av->tunnel, &wire->av.tunnel))) &&
           (!av->tunnel.network || passes_acl(qp, link, parsed));
}

static void queue(struct qp *qp, const struct parsed_packet *parsed)
{
    struct wire *wire = qp->wire;
    struct rx_packet *rx_packet = inbox_add(&wire->link->inbox, qp->context->tenant, parsed);

    if (unlikely(!rx_packet)) {
        wire->link->counters.overflowed_packets++;
        qp->context->tenant->counters.dropped_packets++;
        return;
    }
    list_append(parsed->packet.kind.role == ROLE_REQUEST ? &wire->rx_requests : &wire->rx_responses,
                &rx_packet->link);
    job_wake(&qp->job);
    /*
     * The tag was verified before the packet's owner was known, so charge the owner for that now.
     */
    if (parsed->av->tunnel.is_verified)
        job_charge_outside_turn(&qp->job, TUNNEL_TAG_WORK_PER_BYTE * (uint64_t)parsed->size /
                                              qp->context->engine->work_per_ns);
}

/* A packet with a tag may have been sent without an ICRC, so compute the ICRC for the capture. */
static void record_arrival(const struct packet_in_transit *transit)
{
    const struct qp *qp = transit->qp;
    struct captured_packet captured = {link_fields_in(&qp->wire->link->socket, &transit->av),
                                       transit->bytes, transit->size, transit->size};
    uint8_t copy[PACKET_MAX_BYTES];

    if (transit->av.tunnel.is_verified && packet_hook_is_tapped(qp_hook(qp))) {
        captured.bytes = memcpy(copy, transit->bytes, transit->size);
        icrc_write(&captured.fields, copy, transit->size);
    }
    packet_hook_record(qp_hook(qp), NULL, &captured);
}

static bool forward_inbound(const struct packet_in_transit *transit)
{
    struct qp *qp = transit->qp;

    record_arrival(transit);
    queue(qp, &(struct parsed_packet){NULL, &transit->av, transit->bytes, transit->size,
                                      transit->packet});
    return true;
}

void demux_enqueue(struct qp *qp, const struct parsed_packet *parsed)
{
    struct packet_hook *hook = qp_hook(qp);

    if (likely(!packet_hook_is_active(hook))) {
        queue(qp, parsed);
        return;
    }

    struct packet_in_transit transit = {.qp = qp,
                                        .forward = forward_inbound,
                                        .av = *parsed->av,
                                        .packet = parsed->packet,
                                        .bytes = parsed->bytes,
                                        .size = parsed->size};
    packet_hook_apply(hook, &transit, packet_hook_choose_action(hook, NULL));
}
