#include "host/nic/wire.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/tap.h"
#include "host/nic/wire_requester.h"
#include "host/nic/wire_responder.h"
#include "params/marking.h"
#include "roce/icrc.h"

/* A tenant with so many packets waiting is congested, unless their number is falling. */
#define CONGESTED_PACKETS 512
#define BACKLOG_REVIEW_NS (250 * MICROSECOND)
#define BACKLOG_JITTER_PACKETS 16
#define CNP_GAP_NS (50 * MICROSECOND)
/* DSCP 48, where adapters and switches expect CNPs. */
#define CNP_TRAFFIC_CLASS (48 << 2)
/* Each byte counts three times, and the system calls about once more. */
#define FULL_OUTBOX_WORK (4 * OUTBOX_BYTES)

static void end_pause(struct timer *pause)
{
    job_wake(container_of(pause, struct tx_state, pause)->waiter.job);
}

static void tx_state_init(struct tx_state *tx, struct qp *qp)
{
    waiter_init(&tx->waiter, &qp->job);
    tx->pause.fire = end_pause;
}

static void wire_init(struct wire *wire, struct qp *qp, struct path *path, union ibv_gid host)
{
    const struct vport *vport = &qp->context->vport;

    *wire = (struct wire){.qp = qp,
                          .link = qp->context->tenant->port->link,
                          .path = path,
                          .host = host,
                          .prefix_bytes = vport->network ? vxlan_prefix_size(&vport->address) : 0};
    list_init(&wire->requests);
    list_init(&wire->answers);
    tx_state_init(&wire->requester.tx, qp);
    tx_state_init(&wire->responder.tx, qp);
    dma_queue_init(&wire->responder.dma, &qp->job, qp->context);
}

int wire_open(struct qp *qp, const union ibv_gid *peer, struct wire **opened)
{
    struct wire *wire = malloc(sizeof(*wire));
    struct path *path;
    int error = wire ? path_get(qp->context->tenant, peer, &path) : -ENOMEM;

    if (error) {
        free(wire);
        return error;
    }
    wire_init(wire, qp, path, peer ? *peer : (union ibv_gid){0});
    *opened = wire;
    return 0;
}

void wire_close(struct wire *wire)
{
    if (wire)
        path_put(wire->path);
    free(wire);
}

void wire_modify(struct qp *qp, uint32_t mask)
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

void wire_set_tunnel(struct qp *qp, const struct net_location *peer)
{
    struct wire *wire = qp->wire;
    const struct vport *vport = &qp->context->vport;
    const struct ibv_global_route *route = &qp->attributes.ah_attr.grh;

    wire->av = link_tunnel_av(wire->link, &peer->host, route->traffic_class,
                              (struct tunnel){.network = vport->network,
                                              .hop_limit = route->hop_limit,
                                              vport->address,
                                              peer->address});
    wire->is_unreachable = !wire->av.port || !link_reaches(wire->link, &peer->host);
}

static void discard_all(struct wire *wire, struct list *rx_packets)
{
    list_for_each (rx_packet, rx_packets, struct rx_packet, link)
        inbox_discard(&wire->link->inbox, rx_packet);
}

void wire_stop(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct engine *engine = qp->context->engine;

    wire_requester_stop(qp);
    tx_socket_withdraw(&wire->path->tx_socket, &wire->responder.tx.waiter);
    timer_cancel(&engine->timers, &wire->requester.tx.pause);
    timer_cancel(&engine->timers, &wire->responder.tx.pause);
    dma_drop_fetches(&wire->responder.dma);
    /* A discarded received packet stays as it is until the link is next polled, which is between
     * turns. */
    discard_all(wire, &wire->requests);
    discard_all(wire, &wire->answers);
}

/* The sender has run the rules already, if it is a daemon and as far on as we are. */
static bool is_cleared(const struct qp *qp, struct link *link, const struct parsed_packet *parsed)
{
    const struct tunnel *tunnel = &parsed->av->tunnel;
    const struct vport *vport = &qp->context->vport;
    bool is_denied;

    if (!gid_equals(&tunnel->near, &vport->address) && parsed->packet.qpn != MULTICAST_QPN)
        return false;
    if (parsed->packet.kind.role != ROLE_REQUEST)
        return true;
    if (qp->type == IBV_QPT_UD)
        is_denied = !overlay_lookup_flow(&link->engine->overlay, vport->network, &tunnel->far,
                                         &vport->address)
                         ->passes;
    else
        is_denied = qp->acl.denied_in & net_operation_of(parsed->packet.kind.verb);
    link->counters.denied_packets += is_denied;
    return !is_denied;
}

bool wire_expects(const struct qp *qp, struct link *link, const struct parsed_packet *parsed)
{
    const struct wire *wire = qp->wire;
    const struct packet *packet = &parsed->packet;
    const struct address_vector *av = parsed->av;

    if (!wire || wire->link != link || qp->context->tenant->faults.port_is_down ||
        !qp_is_ready(qp) || av->tunnel.network != qp->context->vport.network)
        return false;
    return (packet->transport == qp->type || packet->kind.role == ROLE_CONGESTION) &&
           (qp->type == IBV_QPT_UD || (gid_equals(&wire->av.peer, &av->peer) &&
                                       tunnel_equals(&wire->av.tunnel, &av->tunnel))) &&
           (!av->tunnel.network || is_cleared(qp, link, parsed));
}

static void queue(struct qp *qp, const struct parsed_packet *parsed)
{
    struct wire *wire = qp->wire;
    struct rx_packet *rx_packet = inbox_keep(&wire->link->inbox, qp->context->tenant, parsed);

    if (unlikely(!rx_packet)) {
        wire->link->counters.overflowed_packets++;
        qp->context->tenant->counters.dropped_packets++;
        return;
    }
    list_append(parsed->packet.kind.role == ROLE_REQUEST ? &wire->requests : &wire->answers,
                &rx_packet->link);
    job_wake(&qp->job);
    /* A tag is checked before anything else is read, and so outside the owner's turn. */
    if (parsed->av->tunnel.is_verified)
        job_bill_outside_turn(&qp->job, TUNNEL_TAG_WORK_PER_BYTE * (uint64_t)parsed->size /
                                            qp->context->engine->work_per_ns);
}

/* A packet with a tag may have come without its ICRC, which a capture should show. */
static void record_arrival(const struct packet_in_transit *transit)
{
    const struct qp *qp = transit->qp;
    struct captured_packet captured = {link_fields_in(&qp->wire->link->socket, &transit->av),
                                       transit->bytes, transit->size, transit->size};
    uint8_t copy[PACKET_LARGEST_BYTES];

    if (transit->av.tunnel.is_verified && tap_covers(qp->context->tenant)) {
        captured.bytes = memcpy(copy, transit->bytes, transit->size);
        icrc_write(&captured.fields, copy, transit->size);
    }
    tap_record(&captured, qp->context->tenant, NULL);
}

static bool come_in(const struct packet_in_transit *transit)
{
    struct qp *qp = transit->qp;

    record_arrival(transit);
    queue(qp, &(struct parsed_packet){NULL, &transit->av, transit->bytes, transit->size,
                                      transit->packet});
    return true;
}

void wire_deliver(struct qp *qp, const struct parsed_packet *parsed)
{
    struct port_tenant *tenant = qp->context->tenant;

    if (likely(!port_tenant_is_observed(tenant)))
        queue(qp, parsed);
    else
        packet_fault_apply(&(struct packet_in_transit){qp, come_in, *parsed->av, parsed->packet,
                                                       parsed->bytes, parsed->size},
                           packet_fault_draw(tenant, NULL));
}

static void add_to_outbox(struct qp *qp, const struct address_vector *av,
                          const struct packet *packet)
{
    struct wire *wire = qp->wire;

    outbox_add(&wire->link->outbox, qp->context->tenant, &wire->path->tx_socket.socket, av, packet);
}

static bool go_out(const struct packet_in_transit *transit)
{
    memcpy(wire_payload(transit->qp, &transit->packet), transit->bytes, transit->size);
    add_to_outbox(transit->qp, &transit->av, &transit->packet);
    return true;
}

static void emit_with_faults(struct qp *qp, const struct address_vector *av,
                             const struct packet *packet)
{
    uint8_t payload[PACKET_LARGEST_PAYLOAD];
    struct packet_in_transit transit = {qp, go_out, *av, *packet, payload, packet->size};

    transit.packet.payload = memcpy(payload, wire_payload(qp, packet), packet->size);
    packet_fault_apply(&transit, packet_fault_draw(qp->context->tenant, NULL));
}

void wire_emit_to(struct qp *qp, const struct address_vector *av, const struct packet *packet)
{
    struct wire *wire = qp->wire;
    const struct port_tenant *tenant = qp->context->tenant;

    if (unlikely(wire->is_unreachable || tenant->faults.port_is_down)) {
        wire->link->counters.unsent_packets++;
        return;
    }
    if (likely(!port_tenant_has_packet_faults(tenant)))
        add_to_outbox(qp, av, packet);
    else
        emit_with_faults(qp, av, packet);
    throttle_take(&wire->path->throttle, packet_cost(packet->size), qp->context->engine->now_ns);
}

void wire_emit(struct qp *qp, struct packet *packet)
{
    struct address_vector av = qp->wire->av;

    /* The account's terms may have changed since the QP was connected. */
    av.traffic_class =
        marking_bend_traffic_class(&qp->context->tenant->account->terms, av.traffic_class);
    packet->qpn = qp->attributes.dest_qp_num;
    wire_emit_to(qp, &av, packet);
}

enum verdict wire_gather(struct qp *qp, struct tx_state *tx, const struct packet *packet,
                         uint32_t offset, payload_source *source)
{
    uint8_t *payload = wire_payload(qp, packet);
    uint32_t gathered = tx->stashed;

    if (unlikely(gathered))
        memcpy(payload, tx->stash, gathered);
    tx->stashed = 0;
    while (gathered < packet->size) {
        uint32_t size = packet->size - gathered;
        enum verdict verdict = source(qp, offset + gathered, payload + gathered, &size);

        if (unlikely(verdict != VERDICT_DONE)) {
            memcpy(tx->stash, payload, gathered);
            tx->stashed = gathered;
            return verdict;
        }
        gathered += size;
    }
    return VERDICT_DONE;
}

static bool is_due(struct qp *qp, struct tx_state *tx, uint64_t ready_ns)
{
    struct engine *engine = qp->context->engine;

    if (ready_ns > engine->now_ns && ready_ns != NEVER)
        timer_set(&engine->timers, &tx->pause, ready_ns);
    return ready_ns <= engine->now_ns;
}

bool wire_passes_throttle(struct qp *qp, struct tx_state *tx)
{
    return is_due(qp, tx, qp->wire->path->throttle.bucket.ready_ns);
}

bool wire_passes_tx_socket(struct qp *qp, struct tx_state *tx, uint32_t payload_size)
{
    struct wire *wire = qp->wire;

    tx->waiter.cost_bytes = packet_cost(payload_size);
    tx->is_held_back =
        !is_due(qp, tx,
                tx_socket_acquire(&wire->path->tx_socket, &tx->waiter, &wire->link->outbox,
                                  wire_wants_low_delay(qp), qp->context->engine->now_ns)) ||
        !wire_passes_throttle(qp, tx);
    return !tx->is_held_back;
}

bool wire_wants_low_delay(const struct qp *qp)
{
    return port_has_other_sensitive_tenant(qp->context->tenant);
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

enum job_outcome wire_run(struct qp *qp)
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
