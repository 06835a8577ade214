#include "host/nic/wire/wire_transport.h"

#include <errno.h>

#include "host/nic/transport/datagram.h"
#include "host/nic/wire/wire_requester.h"
#include "host/nic/wire/wire_responder.h"

/* A tenant with so many packets waiting is congested, unless their number is falling. */
#define CONGESTED_PACKETS 512
#define BACKLOG_REVIEW_NS (250 * MICROSECOND)
#define BACKLOG_JITTER_PACKETS 16
#define CNP_GAP_NS (50 * MICROSECOND)
/* DSCP 48, where adapters and switches expect CNPs. */
#define CNP_TRAFFIC_CLASS (48 << 2)
/* Each byte counts three times, and the system calls about once more. */
#define FULL_OUTBOX_WORK (4 * OUTBOX_BYTES)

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
    tx_socket_withdraw(&wire->path->tx_socket, &wire->responder.tx.waiter);
    timer_cancel(&engine->timers, &wire->requester.tx.pause);
    timer_cancel(&engine->timers, &wire->responder.tx.pause);
    dma_queue_drop_fetches(&wire->responder.dma);
    /* A discarded received packet stays as it is until the link is next polled, which is between
     * turns. */
    discard_all(wire, &wire->requests);
    discard_all(wire, &wire->answers);
}

static void notify_congestion(struct qp *qp, const struct rx_packet *rx_packet)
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
    av.tunnel.near = qp->context->vport.address; /* And not a group's. */
    wire->next_cnp_ns = now_ns + CNP_GAP_NS;
    qp->context->tenant->counters.sent_cnps++;
    wire_emit_to(qp, &av, &cnp);
}

/*
 * CNPs sent while a backlog drains would slow its senders far below what it can take. They are
 * spaced out for the whole tenant, since one for each QP would leave it no time to drain.
 */
static bool backlog_needs_cnp(struct backlog *backlog, uint64_t now_ns)
{
    if (likely(backlog->packets <= CONGESTED_PACKETS))
        return false;
    if (now_ns - backlog->noted_ns >= BACKLOG_REVIEW_NS) {
        backlog->is_growing = backlog->packets + BACKLOG_JITTER_PACKETS >= backlog->noted_packets;
        backlog->noted_packets = backlog->packets;
        backlog->noted_ns = now_ns;
    }
    if (!backlog->is_growing || now_ns < backlog->next_cnp_ns)
        return false;
    backlog->next_cnp_ns = now_ns + CNP_GAP_NS;
    return true;
}

/* The first look at a packet. Returns false if there is no more to do with it. */
static bool open_rx_packet(struct qp *qp, struct rx_packet *rx_packet)
{
    const struct packet *packet = &rx_packet->packet;
    struct port_tenant *tenant = qp->context->tenant;
    struct engine *engine = qp->context->engine;

    rx_packet->is_opened = true;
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
        notify_congestion(qp, rx_packet);
    if (packet->kind.role == ROLE_REQUEST)
        wire_begin_request(qp, packet);
    return true;
}

static enum verdict take_rx_packet(struct qp *qp, struct rx_packet *rx_packet)
{
    if (!rx_packet->is_opened && !open_rx_packet(qp, rx_packet))
        return VERDICT_DONE;
    if (rx_packet->packet.kind.role == ROLE_REQUEST)
        return wire_take_request(qp, rx_packet);
    return wire_take_answer(qp, &rx_packet->packet) ? VERDICT_DONE : VERDICT_BLOCKED;
}

/* Takes at least one step, if there is any to take. Returns whether the turn ran out. */
static bool take_rx_packets(struct qp *qp, struct list *rx_packets)
{
    struct turn *turn = &qp->context->engine->turn;

    while (!list_is_empty(rx_packets)) {
        struct rx_packet *rx_packet = list_first(rx_packets, struct rx_packet, link);
        enum verdict verdict = take_rx_packet(qp, rx_packet);

        if (verdict == VERDICT_BLOCKED || !qp_is_ready(qp))
            return false;
        if (verdict == VERDICT_DONE)
            inbox_discard(&qp->wire->link->inbox, rx_packet);
        if (!turn_goes_on(turn))
            return !list_is_empty(rx_packets);
    }
    return false;
}

static bool serve_requests(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct tx_state *tx = &wire->responder.tx;

    tx->is_held_back = false;

    bool has_more = take_rx_packets(qp, &wire->requests);
    if (!tx->is_held_back)
        tx_socket_withdraw(&wire->path->tx_socket, &tx->waiter);
    return has_more;
}

static bool serve_requester(struct qp *qp)
{
    bool has_more = take_rx_packets(qp, &qp->wire->answers);

    return (qp->state == IBV_QPS_RTS && wire_requester_run(qp) != JOB_WAITS) || has_more;
}

static enum job_outcome run(struct qp *qp)
{
    struct wire *wire = qp->wire;
    bool has_more;

    /*
     * Much of a system call's cost is fixed. A turn that was shortened for being slow would be
     * slower still for each byte, until it had one packet.
     */
    if (!wire_wants_low_delay(qp))
        turn_lengthen(&qp->context->engine->turn, FULL_OUTBOX_WORK);
    wire->answers_first = !wire->answers_first;
    if (wire->answers_first) {
        has_more = serve_requester(qp);
        has_more |= serve_requests(qp);
    } else {
        has_more = serve_requests(qp);
        has_more |= serve_requester(qp);
    }
    if (qp_is_ready(qp))
        wire_acknowledge(qp);
    outbox_flush(&wire->link->outbox);
    return has_more ? JOB_HAS_MORE : JOB_WAITS;
}

const struct transport_ops wire_transport_connected = {
    .send = wire_send,
    .run = run,
    .is_resending = wire_is_resending,
    .end_request = wire_update_answered,
    .stop = stop,
    .send_final_ack = wire_send_final_ack,
};

const struct transport_ops wire_transport_ud = {
    .prepare = datagram_prepare,
    .send = datagram_send,
    .run = run,
    .send_datagram = wire_send_datagram,
    .stop = stop,
    .send_final_ack = wire_send_final_ack,
};
