#include "host/nic/wire/wire_transport.h"

#include "host/nic/transport/datagram.h"
#include "host/nic/wire/wire_requester.h"
#include "host/nic/wire/wire_responder.h"

/* A tenant with more packets than this in the inbox is congested, unless the number is falling. */
#define CONGESTED_PACKETS 512
#define BACKLOG_SAMPLE_NS (250 * MICROSECOND)
#define BACKLOG_JITTER_PACKETS 16
#define CNP_GAP_NS (50 * MICROSECOND)
/* DSCP 48, which NICs and switches use for CNPs. */
#define CNP_TRAFFIC_CLASS (48 << 2)

void wire_transport_modify(struct qp *qp, uint32_t mask)
{
    struct wire *wire = qp->wire;
    const struct ibv_global_route *route = &qp->attributes.ah_attr.grh;

    if (qp->state == IBV_QPS_RESET) {
        time_wait_cancel(wire->link, qp->number);
        wire_init(wire, qp, wire->path, wire->host);
        wire->responder.has_sent_final_ack = true;
    }
    if (mask & IBV_QP_AV) {
        wire->av = link_av(wire->link, &route->dgid, route->traffic_class, route->hop_limit);
        wire->is_unreachable =
            qp->context->vport.network || !link_reaches(wire->link, &route->dgid);
    }
    if (mask & IBV_QP_RQ_PSN)
        wire_responder_init(qp);
    if (mask & IBV_QP_SQ_PSN)
        wire_requester_init(qp);
}

static void discard_all(struct wire *wire, struct list *rx_packets)
{
    list_for_each (rx_packet, rx_packets, struct rx_packet, link)
        inbox_discard(&wire->link->inbox, rx_packet);
}

static void stop(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct engine *engine = qp->context->engine;

    wire_requester_stop(qp);
    tx_socket_dequeue(&wire->path->tx_socket, &wire->responder.tx.waiter);
    timer_cancel(&engine->timers, &wire->requester.tx.pause_timer);
    timer_cancel(&engine->timers, &wire->responder.tx.pause_timer);
    dma_queue_drop_fetches(&wire->responder.dma);
    /*
     * The caller may be processing one of these packets. That is safe, because a slot is reused
     * only when the link is polled, between turns.
     */
    discard_all(wire, &wire->rx_requests);
    discard_all(wire, &wire->rx_responses);
}

static void send_cnp(struct qp *qp, const struct rx_packet *rx_packet)
{
    struct wire *wire = qp->wire;
    uint64_t now_ns = qp->context->engine->now_ns;
    struct address_vector av = link_reply_av(wire->link, &rx_packet->av, CNP_TRAFFIC_CLASS);
    struct packet cnp = {
        .kind.role = ROLE_CONGESTION,
        .qpn = qp->type == IBV_QPT_UD ? rx_packet->packet.source_qpn : qp->attributes.dest_qp_num,
    };

    if (now_ns < wire->next_cnp_ns)
        return;
    /* The packet may have been addressed to a multicast group. */
    av.tunnel.near = qp->context->vport.address;
    wire->next_cnp_ns = now_ns + CNP_GAP_NS;
    qp->context->tenant->counters.sent_cnps++;
    wire_emit_to(qp, &av, &cnp);
}

/*
 * CNPs that are sent while a backlog drains would slow the senders far below what the tenant can
 * receive. CNPs are spaced out for the whole tenant, because sending one for each QP would leave no
 * time to drain the backlog.
 */
static bool backlog_needs_cnp(struct rx_backlog *backlog, uint64_t now_ns)
{
    if (likely(backlog->packets <= CONGESTED_PACKETS))
        return false;
    if (now_ns - backlog->sampled_ns >= BACKLOG_SAMPLE_NS) {
        backlog->is_growing = backlog->packets + BACKLOG_JITTER_PACKETS >= backlog->sampled_packets;
        backlog->sampled_packets = backlog->packets;
        backlog->sampled_ns = now_ns;
    }
    if (!backlog->is_growing || now_ns < backlog->next_cnp_ns)
        return false;
    backlog->next_cnp_ns = now_ns + CNP_GAP_NS;
    return true;
}

/*
 * Checks a packet's ICRC and handles congestion, once for each packet. Returns false if the packet
 * needs nothing more.
 */
static bool begin_rx_packet(struct qp *qp, struct rx_packet *rx_packet)
{
    const struct packet *packet = &rx_packet->packet;
    struct port_tenant *tenant = qp->context->tenant;
    struct engine *engine = qp->context->engine;

    rx_packet->is_started = true;
    engine->turn.work += link_work(rx_packet->size);
    if (unlikely(!link_verify(qp->wire->link, &rx_packet->av, rx_packet->bytes, rx_packet->size)))
        return false;
    if (unlikely(packet->kind.role == ROLE_CONGESTION)) {
        tenant->counters.received_cnps++;
        throttle_slow_down(&qp->wire->path->throttle, engine->now_ns);
        return false;
    }
    if (packet->size && unlikely((rx_packet->av.traffic_class & ECN_MASK) == ECN_CONGESTED ||
                                 backlog_needs_cnp(&tenant->backlog, engine->now_ns)))
        send_cnp(qp, rx_packet);
    if (packet->kind.role == ROLE_REQUEST)
        wire_responder_begin(qp, packet);
    return true;
}

static enum verdict process_rx_packet(struct qp *qp, struct rx_packet *rx_packet)
{
    if (!rx_packet->is_started && !begin_rx_packet(qp, rx_packet))
        return VERDICT_DONE;
    if (rx_packet->packet.kind.role == ROLE_REQUEST)
        return wire_responder_execute(qp, rx_packet);
    return wire_requester_receive(qp, &rx_packet->packet) ? VERDICT_DONE : VERDICT_BLOCKED;
}

/*
 * Takes at least one step if a packet is queued, even if the turn is used up. Returns whether the
 * turn ran out with packets left.
 */
static bool process_rx_packets(struct qp *qp, struct list *rx_packets)
{
    struct turn *turn = &qp->context->engine->turn;

    while (!list_is_empty(rx_packets)) {
        struct rx_packet *rx_packet = list_first(rx_packets, struct rx_packet, link);
        enum verdict verdict = process_rx_packet(qp, rx_packet);

        if (verdict == VERDICT_BLOCKED || !qp_is_ready(qp))
            return false;
        if (verdict == VERDICT_DONE)
            inbox_discard(&qp->wire->link->inbox, rx_packet);
        if (!turn_may_continue(turn))
            return !list_is_empty(rx_packets);
    }
    return false;
}

static bool serve_responder(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct tx_state *tx = &wire->responder.tx;

    tx->is_blocked = false;

    bool has_more = process_rx_packets(qp, &wire->rx_requests);
    if (!tx->is_blocked)
        tx_socket_dequeue(&wire->path->tx_socket, &tx->waiter);
    return has_more;
}

static bool serve_requester(struct qp *qp)
{
    bool has_more = process_rx_packets(qp, &qp->wire->rx_responses);

    return (qp->state == IBV_QPS_RTS && wire_requester_run(qp) != JOB_SLEEPS) || has_more;
}

static enum job_outcome run(struct qp *qp)
{
    struct wire *wire = qp->wire;
    bool has_more;

    if (!wire_wants_low_delay(qp))
        turn_extend(&qp->context->engine->turn, FULL_OUTBOX_WORK);
    wire->requester_first = !wire->requester_first;
    if (wire->requester_first) {
        has_more = serve_requester(qp);
        has_more |= serve_responder(qp);
    } else {
        has_more = serve_responder(qp);
        has_more |= serve_requester(qp);
    }
    if (qp_is_ready(qp))
        wire_responder_acknowledge(qp);
    outbox_flush(&wire->link->outbox);
    return has_more ? JOB_HAS_MORE : JOB_SLEEPS;
}

const struct transport_ops wire_transport_connected = {
    .send = wire_requester_send,
    .run = run,
    .is_resending = wire_requester_is_resending,
    .end_request = wire_requester_update_acked,
    .stop = stop,
    .send_final_ack = wire_responder_send_final_ack,
};

const struct transport_ops wire_transport_ud = {
    .prepare = datagram_prepare,
    .send = datagram_send,
    .run = run,
    .send_datagram = wire_requester_send_datagram,
    .stop = stop,
    .send_final_ack = wire_responder_send_final_ack,
};
