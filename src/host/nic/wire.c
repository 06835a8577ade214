#include "host/nic/wire.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/tap.h"
#include "host/nic/wire_requester.h"
#include "host/nic/wire_responder.h"
#include "roce/icrc.h"

/* A tenant with so many packets waiting is congested, unless their number is falling. */
#define CONGESTED_PACKETS 512
#define BACKLOG_REVIEW_NS (250 * MICROSECOND)
#define BACKLOG_JITTER_PACKETS 16
#define NOTICE_GAP_NS (50 * MICROSECOND)
/* DSCP 48, where adapters and switches expect congestion notices. */
#define NOTICE_TRAFFIC_CLASS (48 << 2)
/* Each byte counts three times, and the system calls about once more. */
#define FULL_OUTBOX_WORK (4 * OUTBOX_BYTES)

static void end_pause(struct timer *pause)
{
    job_wake(container_of(pause, struct spout, pause)->claim.job);
}

static void spout_init(struct spout *spout, struct qp *qp)
{
    claim_init(&spout->claim, &qp->job);
    spout->pause.fire = end_pause;
}

static void wire_init(struct wire *wire, struct qp *qp, struct path *path, union ibv_gid host)
{
    const struct seat *seat = &qp->context->seat;

    *wire = (struct wire){.qp = qp,
                          .link = qp->context->tenant->port->link,
                          .path = path,
                          .host = host,
                          .prefix_bytes = seat->network ? vxlan_prefix_size(&seat->address) : 0};
    list_init(&wire->requests);
    list_init(&wire->answers);
    spout_init(&wire->requester.spout, qp);
    spout_init(&wire->responder.spout, qp);
    stream_init(&wire->responder.stream, &qp->job, qp->context);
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

void wire_review(struct qp *qp, uint32_t mask)
{
    struct wire *wire = qp->wire;
    const struct ibv_global_route *route = &qp->attributes.ah_attr.grh;

    if (qp->state == IBV_QPS_RESET) {
        epitaph_erase(wire->link, qp->number);
        wire_init(wire, qp, wire->path, wire->host);
        wire->responder.has_taken_leave = true;
    }
    if (mask & IBV_QP_AV) {
        wire->heading =
            link_heading(wire->link, &route->dgid, route->traffic_class, route->hop_limit);
        wire->is_unreachable = qp->context->seat.network || !link_reaches(wire->link, &route->dgid);
    }
    if (mask & IBV_QP_RQ_PSN)
        wire_responder_init(qp);
    if (mask & IBV_QP_SQ_PSN)
        wire_requester_init(qp);
}

void wire_aim_through_tunnel(struct qp *qp, const struct net_location *peer)
{
    struct wire *wire = qp->wire;
    const struct seat *seat = &qp->context->seat;
    const struct ibv_global_route *route = &qp->attributes.ah_attr.grh;

    wire->heading = link_tunnel_heading(
        wire->link, &peer->host, route->traffic_class,
        (struct tunnel){
            .network = seat->network, .hop_limit = route->hop_limit, seat->address, peer->address});
    wire->is_unreachable = !wire->heading.port || !link_reaches(wire->link, &peer->host);
}

static void discard_all(struct wire *wire, struct list *parcels)
{
    list_for_each (parcel, parcels, struct parcel, link)
        inbox_discard(&wire->link->inbox, parcel);
}

void wire_stop(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct engine *engine = qp->context->engine;

    wire_requester_stop(qp);
    outlet_withdraw(&wire->path->outlet, &wire->responder.spout.claim);
    timer_cancel(&engine->timers, &wire->requester.spout.pause);
    timer_cancel(&engine->timers, &wire->responder.spout.pause);
    stream_drop_fetches(&wire->responder.stream);
    /* A discarded parcel stays as it is until the link is next polled, which is between turns. */
    discard_all(wire, &wire->requests);
    discard_all(wire, &wire->answers);
}

/* The sender has run the rules already, if it is a daemon and as far on as we are. */
static bool is_cleared(const struct qp *qp, struct link *link, const struct arrived *arrived)
{
    const struct tunnel *tunnel = &arrived->heading->tunnel;
    const struct seat *seat = &qp->context->seat;
    bool is_denied;

    if (!gid_equals(&tunnel->near, &seat->address) && arrived->packet.qpn != MULTICAST_QPN)
        return false;
    if (arrived->packet.kind.role != ROLE_REQUEST)
        return true;
    if (qp->type == IBV_QPT_UD)
        is_denied =
            !overlay_judge(&link->engine->overlay, seat->network, &tunnel->far, &seat->address)
                 ->passes;
    else
        is_denied = qp->clearance.denied_in & net_operation_of(arrived->packet.kind.verb);
    link->counters.denied_packets += is_denied;
    return !is_denied;
}

bool wire_expects(const struct qp *qp, struct link *link, const struct arrived *arrived)
{
    const struct wire *wire = qp->wire;
    const struct packet *packet = &arrived->packet;
    const struct heading *heading = arrived->heading;

    if (!wire || wire->link != link || qp->context->tenant->faults.port_is_down ||
        !qp_is_ready(qp) || heading->tunnel.network != qp->context->seat.network)
        return false;
    return (packet->transport == qp->type || packet->kind.role == ROLE_CONGESTION) &&
           (qp->type == IBV_QPT_UD || (gid_equals(&wire->heading.peer, &heading->peer) &&
                                       tunnel_equals(&wire->heading.tunnel, &heading->tunnel))) &&
           (!heading->tunnel.network || is_cleared(qp, link, arrived));
}

static void queue(struct qp *qp, const struct arrived *arrived)
{
    struct wire *wire = qp->wire;
    struct parcel *parcel = inbox_keep(&wire->link->inbox, qp->context->tenant, arrived);

    if (unlikely(!parcel)) {
        wire->link->counters.overflowed_packets++;
        qp->context->tenant->counters.dropped_packets++;
        return;
    }
    list_append(arrived->packet.kind.role == ROLE_REQUEST ? &wire->requests : &wire->answers,
                &parcel->link);
    job_wake(&qp->job);
    /* A tag is checked before anything else is read, and so outside the owner's turn. */
    if (arrived->heading->tunnel.is_verified)
        job_bill_outside_turn(&qp->job, TUNNEL_TAG_WORK_PER_BYTE * (uint64_t)arrived->size /
                                            qp->context->engine->work_per_ns);
}

/* A packet with a tag may have come without its ICRC, which a capture should show. */
static void record_arrival(const struct passage *passage)
{
    const struct qp *qp = passage->qp;
    struct sighting sighting = {link_fields_in(&qp->wire->link->socket, &passage->heading),
                                passage->bytes, passage->size, passage->size};
    uint8_t copy[PACKET_LARGEST_BYTES];

    if (passage->heading.tunnel.is_verified && tap_covers(qp->context->tenant)) {
        sighting.bytes = memcpy(copy, passage->bytes, passage->size);
        icrc_write(&sighting.fields, copy, passage->size);
    }
    tap_record(&sighting, qp->context->tenant, NULL);
}

static bool come_in(const struct passage *passage)
{
    struct qp *qp = passage->qp;

    record_arrival(passage);
    queue(qp, &(struct arrived){NULL, &passage->heading, passage->bytes, passage->size,
                                passage->packet});
    return true;
}

void wire_deliver(struct qp *qp, const struct arrived *arrived)
{
    struct port_tenant *tenant = qp->context->tenant;

    if (likely(!port_tenant_is_observed(tenant)))
        queue(qp, arrived);
    else
        mishap_befall(&(struct passage){qp, come_in, *arrived->heading, arrived->packet,
                                        arrived->bytes, arrived->size},
                      mishap_draw(tenant, NULL));
}

static void add_to_outbox(struct qp *qp, const struct heading *heading, const struct packet *packet)
{
    struct wire *wire = qp->wire;

    outbox_add(&wire->link->outbox, qp->context->tenant, &wire->path->outlet.socket, heading,
               packet);
}

static bool go_out(const struct passage *passage)
{
    memcpy(wire_payload(passage->qp, &passage->packet), passage->bytes, passage->size);
    add_to_outbox(passage->qp, &passage->heading, &passage->packet);
    return true;
}

static void emit_by_fate(struct qp *qp, const struct heading *heading, const struct packet *packet)
{
    uint8_t payload[PACKET_LARGEST_PAYLOAD];
    struct passage passage = {qp, go_out, *heading, *packet, payload, packet->size};

    passage.packet.payload = memcpy(payload, wire_payload(qp, packet), packet->size);
    mishap_befall(&passage, mishap_draw(qp->context->tenant, NULL));
}

void wire_emit_to(struct qp *qp, const struct heading *heading, const struct packet *packet)
{
    struct wire *wire = qp->wire;
    const struct port_tenant *tenant = qp->context->tenant;

    if (unlikely(wire->is_unreachable || tenant->faults.port_is_down)) {
        wire->link->counters.unsent_packets++;
        return;
    }
    if (likely(!port_tenant_meets_mishaps(tenant)))
        add_to_outbox(qp, heading, packet);
    else
        emit_by_fate(qp, heading, packet);
    throttle_take(&wire->path->throttle, packet_cost(packet->size), qp->context->engine->now_ns);
}

void wire_emit(struct qp *qp, struct packet *packet)
{
    struct heading heading = qp->wire->heading;

    /* The account's terms may have changed since the QP was connected. */
    heading.traffic_class =
        marking_bend_traffic_class(&qp->context->tenant->account->terms, heading.traffic_class);
    packet->qpn = qp->attributes.dest_qp_num;
    wire_emit_to(qp, &heading, packet);
}

enum verdict wire_gather(struct qp *qp, struct spout *spout, const struct packet *packet,
                         uint32_t offset, payload_source *source)
{
    uint8_t *payload = wire_payload(qp, packet);
    uint32_t gathered = spout->stashed;

    if (unlikely(gathered))
        memcpy(payload, spout->stash, gathered);
    spout->stashed = 0;
    while (gathered < packet->size) {
        uint32_t size = packet->size - gathered;
        enum verdict verdict = source(qp, offset + gathered, payload + gathered, &size);

        if (unlikely(verdict != VERDICT_DONE)) {
            memcpy(spout->stash, payload, gathered);
            spout->stashed = gathered;
            return verdict;
        }
        gathered += size;
    }
    return VERDICT_DONE;
}

static bool is_due(struct qp *qp, struct spout *spout, uint64_t ready_ns)
{
    struct engine *engine = qp->context->engine;

    if (ready_ns > engine->now_ns && ready_ns != NEVER)
        timer_set(&engine->timers, &spout->pause, ready_ns);
    return ready_ns <= engine->now_ns;
}

bool wire_passes_throttle(struct qp *qp, struct spout *spout)
{
    return is_due(qp, spout, qp->wire->path->throttle.bucket.ready_ns);
}

bool wire_passes_outlet(struct qp *qp, struct spout *spout, uint32_t payload_size)
{
    struct wire *wire = qp->wire;

    spout->claim.cost_bytes = packet_cost(payload_size);
    spout->is_held_back =
        !is_due(qp, spout,
                outlet_ask(&wire->path->outlet, &spout->claim, &wire->link->outbox,
                           wire_is_tight(qp), qp->context->engine->now_ns)) ||
        !wire_passes_throttle(qp, spout);
    return !spout->is_held_back;
}

bool wire_is_tight(const struct qp *qp)
{
    return port_has_sensitive_rival(qp->context->tenant);
}

static void notify_congestion(struct qp *qp, const struct parcel *parcel)
{
    struct wire *wire = qp->wire;
    uint64_t now_ns = qp->context->engine->now_ns;
    struct heading heading = link_heading_back(wire->link, &parcel->heading, NOTICE_TRAFFIC_CLASS);
    struct packet notice = {
        .kind.role = ROLE_CONGESTION,
        .qpn = qp->type == IBV_QPT_UD ? parcel->packet.source_qpn : qp->attributes.dest_qp_num,
    };

    if (now_ns < wire->next_notice_ns)
        return;
    heading.tunnel.near = qp->context->seat.address; /* And not a group's. */
    wire->next_notice_ns = now_ns + NOTICE_GAP_NS;
    qp->context->tenant->counters.sent_cnps++;
    wire_emit_to(qp, &heading, &notice);
}

/*
 * Notices sent while a backlog drains would slow its senders far below what it can take. They are
 * spaced out for the whole tenant, since one for each QP would leave it no time to drain.
 */
static bool backlog_needs_notice(struct backlog *backlog, uint64_t now_ns)
{
    if (likely(backlog->packets <= CONGESTED_PACKETS))
        return false;
    if (now_ns - backlog->noted_ns >= BACKLOG_REVIEW_NS) {
        backlog->is_growing = backlog->packets + BACKLOG_JITTER_PACKETS >= backlog->noted_packets;
        backlog->noted_packets = backlog->packets;
        backlog->noted_ns = now_ns;
    }
    if (!backlog->is_growing || now_ns < backlog->next_notice_ns)
        return false;
    backlog->next_notice_ns = now_ns + NOTICE_GAP_NS;
    return true;
}

/* The first look at a packet. Returns false if there is no more to do with it. */
static bool open_parcel(struct qp *qp, struct parcel *parcel)
{
    const struct packet *packet = &parcel->packet;
    struct port_tenant *tenant = qp->context->tenant;
    struct engine *engine = qp->context->engine;

    parcel->is_opened = true;
    engine->turn.work += link_work(parcel->size);
    if (unlikely(!link_verify(qp->wire->link, &parcel->heading, parcel->bytes, parcel->size)))
        return false;
    if (unlikely(packet->kind.role == ROLE_CONGESTION)) {
        tenant->counters.received_cnps++;
        throttle_slow_down(&qp->wire->path->throttle, engine->now_ns);
        return false;
    }
    if (packet->size && unlikely((parcel->heading.traffic_class & ECN_MASK) == ECN_CONGESTED ||
                                 backlog_needs_notice(&tenant->backlog, engine->now_ns)))
        notify_congestion(qp, parcel);
    if (packet->kind.role == ROLE_REQUEST)
        wire_begin_request(qp, packet);
    return true;
}

static enum verdict take_parcel(struct qp *qp, struct parcel *parcel)
{
    if (!parcel->is_opened && !open_parcel(qp, parcel))
        return VERDICT_DONE;
    if (parcel->packet.kind.role == ROLE_REQUEST)
        return wire_take_request(qp, parcel);
    return wire_take_answer(qp, &parcel->packet) ? VERDICT_DONE : VERDICT_BLOCKED;
}

/* Takes at least one step, if there is any to take. Returns whether the turn ran out. */
static bool take_parcels(struct qp *qp, struct list *parcels)
{
    struct turn *turn = &qp->context->engine->turn;

    while (!list_is_empty(parcels)) {
        struct parcel *parcel = list_first(parcels, struct parcel, link);
        enum verdict verdict = take_parcel(qp, parcel);

        if (verdict == VERDICT_BLOCKED || !qp_is_ready(qp))
            return false;
        if (verdict == VERDICT_DONE)
            inbox_discard(&qp->wire->link->inbox, parcel);
        if (!turn_goes_on(turn))
            return !list_is_empty(parcels);
    }
    return false;
}

static bool serve_requests(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct spout *spout = &wire->responder.spout;

    spout->is_held_back = false;

    bool has_more = take_parcels(qp, &wire->requests);
    if (!spout->is_held_back)
        outlet_withdraw(&wire->path->outlet, &spout->claim);
    return has_more;
}

static bool serve_requester(struct qp *qp)
{
    bool has_more = take_parcels(qp, &qp->wire->answers);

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
    if (!wire_is_tight(qp))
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
