#include "host/nic/wire/wire_responder.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/datagram.h"
#include "host/nic/transport/responder.h"
#include "host/nic/wire/wire.h"

static_assert(LIMIT_READS <= RECEIVER_KEPT_ATOMICS, "any atomic that is out may be repeated");

/* A stream's tags wrap at 32 bits, so the PSN goes at the top. The rest says what failed. */
#define TAG_PSN_SHIFT 8
#define TAG_IS_SEND 1

static uint32_t tag_of(const struct packet *packet)
{
    return packet->psn << TAG_PSN_SHIFT |
           (verb_of_start(packet->kind.verb) == IBV_WR_SEND ? TAG_IS_SEND : 0);
}

static void emit_answer(struct qp *qp, struct packet *answer)
{
    answer->asks_restraint = wire_wants_low_delay(qp);
    wire_emit(qp, answer);
}

/* A server that only answers has the class of what it is asked. */
static void classify(struct qp *qp, uint64_t size)
{
    struct port_tenant *tenant = qp->context->tenant;
    bool is_last = qp->wire->requests.next == qp->wire->requests.previous;

    classifier_observe(&tenant->classifier, 1, size, is_last, qp->context->engine->now_ns);
    port_tenant_update_class(tenant);
}

void wire_responder_init(struct qp *qp)
{
    receiver_init(&qp->wire->responder.receiver, qp->attributes.rq_psn);
}

void wire_begin_request(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *ours = &qp->wire->responder;
    struct tenant_counters *counters = &qp->context->tenant->counters;

    ours->progress = ours->tx.stashed = 0;
    ours->is_checked = ours->atomic.has_acted = false;
    if (qp->type == IBV_QPT_UD)
        return;
    ours->arrival = receiver_judge(&ours->receiver, packet, qp->attributes.path_mtu);
    counters->repeated_packets += ours->arrival == ARRIVAL_REPEATED;
    counters->early_packets += ours->arrival == ARRIVAL_EARLY;
    if (ours->arrival == ARRIVAL_DUE && packet->kind.ends)
        classify(qp, max_u64(ours->receiver.offset + packet->size, ours->receiver.remote.length));
}

/* The receiver has checked the order of packets, so the message's PSN is the one expected. */
static struct message describe(const struct qp *qp, const struct packet *packet,
                               struct ibv_sge remote, uint32_t psns)
{
    return (struct message){
        .operation = operation_find(packet->kind.verb),
        .remote = remote,
        .immediate = packet->immediate,
        .psn = qp->responder.expected_psn,
        .next_psn = psn_add(packet->psn, psns),
        .solicited = packet->solicited,
    };
}

static enum verdict take_datagram(struct qp *qp, const struct rx_packet *rx_packet)
{
    const struct packet *packet = &rx_packet->packet;
    struct ip_fields fields = link_fields_in(&qp->wire->link->socket, &rx_packet->av);
    uint8_t bytes[GRH_BYTES + PACKET_LARGEST_PAYLOAD];
    struct engine *engine = qp->context->engine;

    fields.traffic_class &= ~ECN_MASK;
    datagram_write_header(bytes, &fields, rx_packet->size);
    memcpy(bytes + GRH_BYTES, packet->payload, packet->size);

    enum verdict verdict = datagram_take(qp, packet, bytes);
    if (verdict == VERDICT_CONGESTED) {
        timer_set(&engine->timers, &qp->wire->responder.tx.pause,
                  engine->now_ns + CONGESTION_WAIT_NS);
        return VERDICT_BLOCKED;
    }
    qp->wire->link->counters.stray_packets += verdict == VERDICT_NO_ANSWER;
    return VERDICT_DONE;
}

static enum verdict place_payload(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *ours = &qp->wire->responder;
    const struct receiver *receiver = &ours->receiver;
    struct message message = describe(qp, packet, receiver->remote, 1);

    /* Only its last packet tells a SEND's size. Until then, it is known to have a byte more. */
    if (receiver->verb == IBV_WR_SEND)
        message.remote.length = receiver->offset + packet->size + !packet->kind.ends;
    do {
        struct fragment fragment = {
            .offset = receiver->offset + ours->progress,
            .size = packet->size - ours->progress,
            .data = packet->payload + ours->progress,
            .dma = &ours->dma,
            .tag = tag_of(packet),
        };
        enum verdict verdict = responder_place(qp, &message, &fragment);

        if (verdict != VERDICT_DONE)
            return verdict;
        ours->progress += fragment.size;
    } while (ours->progress < packet->size);
    qp->context->engine->turn.work += packet->size;
    receiver_accept(&ours->receiver, packet, qp->attributes.path_mtu);
    return VERDICT_DONE;
}

static enum verdict answer_atomic(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *ours = &qp->wire->responder;
    struct packet response = packet_acknowledge(packet->psn, SYNDROME_ACK, 0);

    if (ours->arrival == ARRIVAL_DUE) {
        struct message message = describe(qp, packet, packet->remote, 1);
        struct atomic_order order = {
            .message = &message,
            .operands = {packet->compare_add, packet->swap},
            .dma = &ours->dma,
            .tag = tag_of(packet),
        };
        enum verdict verdict = atomic_run(&ours->atomic, qp, &order);

        if (verdict != VERDICT_DONE)
            return verdict;
        receiver_accept(&ours->receiver, packet, qp->attributes.path_mtu);
        receiver_keep_atomic(&ours->receiver, packet->psn, ours->atomic.original);
    }
    response.kind.role = ROLE_ATOMIC_RESPONSE;
    response.msn = ours->receiver.msn;
    if (receiver_recall_atomic(&ours->receiver, packet->psn, &response.original))
        emit_answer(qp, &response);
    return VERDICT_DONE;
}

static void fetch_ahead(struct qp *qp, const struct message *message, uint32_t tag)
{
    struct wire_responder *ours = &qp->wire->responder;

    while (ours->fetched < message->remote.length) {
        struct span span = {.size = message->remote.length - ours->fetched};

        if (!responder_would_locate(qp, message, ours->fetched, &span) ||
            !(span.size = dma_fetch_if_staged(&ours->dma, &span, tag)))
            return;
        ours->fetched += span.size;
    }
}

/* A payload_source, for the READ that is the first of the waiting requests. */
static enum verdict copy_response(struct qp *qp, uint32_t offset, uint8_t *to, uint32_t *size)
{
    struct wire_responder *ours = &qp->wire->responder;
    const struct packet *request = &list_first(&qp->wire->requests, struct rx_packet, link)->packet;
    struct message message = describe(qp, request, request->remote, 0);
    struct span from = {.size = *size};

    if (!responder_would_locate(qp, &message, offset, &from))
        return VERDICT_REMOTE_ACCESS;

    const uint8_t *data = from.direct;
    if (!data) {
        if (!dma_is_fetching(&ours->dma, &from, tag_of(request))) {
            dma_queue_drop_fetches(&ours->dma);
            ours->fetched = offset;
        }
        fetch_ahead(qp, &message, tag_of(request));
        if (!(data = dma_await(&ours->dma, &from, tag_of(request))))
            return VERDICT_BLOCKED;
    }
    copy_bytes(to, data, from.size);
    if (!from.direct)
        dma_use_fetched(&ours->dma, from.size);
    *size = from.size;
    return VERDICT_DONE;
}

static enum verdict check_read(struct qp *qp, const struct packet *request)
{
    uint32_t size = request->remote.length;
    struct message message =
        describe(qp, request, request->remote, packets_for(size, qp->attributes.path_mtu));
    enum verdict verdict = responder_locate(qp, &message, 0, &(struct span){.size = size});

    if (verdict == VERDICT_DONE) {
        responder_advance(qp, &message, 0, size);
        receiver_accept(&qp->wire->responder.receiver, request, qp->attributes.path_mtu);
        qp->wire->responder.is_checked = true;
    }
    return verdict;
}

/* Sends the next response. A READ that is repeated is read again, so nothing is kept for it. */
static enum verdict answer_read(struct qp *qp, const struct packet *request)
{
    struct wire_responder *ours = &qp->wire->responder;
    struct turn *turn = &qp->context->engine->turn;
    uint32_t mtu = mtu_bytes(qp->attributes.path_mtu);
    uint32_t left = request->remote.length - ours->progress;
    enum verdict verdict = VERDICT_DONE;

    if (ours->arrival == ARRIVAL_DUE && !ours->is_checked &&
        (verdict = check_read(qp, request)) != VERDICT_DONE)
        return verdict;

    struct packet response = packet_acknowledge(psn_add(request->psn, ours->progress / mtu),
                                                SYNDROME_ACK, ours->receiver.msn);
    response.size = min_u64(left, mtu);
    response.kind =
        (struct packet_kind){ROLE_READ_RESPONSE, 0, ours->progress == 0, response.size == left};
    if (!wire_passes_tx_socket(qp, &ours->tx, response.size))
        return VERDICT_BLOCKED;
    verdict = wire_gather(qp, &ours->tx, &response, ours->progress, copy_response);
    if (verdict == VERDICT_REMOTE_ACCESS) {
        dma_queue_drop_fetches(&ours->dma);
        /* A repeat may be a stale copy, of a READ whose region has rightly gone since. */
        if (ours->arrival == ARRIVAL_REPEATED)
            return VERDICT_DONE;
        ours->receiver.expected = response.psn;
        return responder_refuse(qp, verdict);
    }
    if (verdict != VERDICT_DONE)
        return verdict;
    emit_answer(qp, &response);
    tx_socket_charge(&qp->wire->path->tx_socket, packet_cost(response.size));
    turn->work += response.size;
    turn->wire_bytes += response.size;
    turn->extra_bytes += response.size;
    ours->progress += response.size;
    if (!response.kind.ends)
        return VERDICT_UNFINISHED;
    dma_queue_drop_fetches(&ours->dma);
    return VERDICT_DONE;
}

static enum verdict execute(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *ours = &qp->wire->responder;

    if (ours->arrival == ARRIVAL_INVALID)
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    if (ours->arrival == ARRIVAL_EARLY)
        return VERDICT_DONE;
    if (!verb_has_response(packet->kind.verb))
        return ours->arrival == ARRIVAL_DUE ? place_payload(qp, packet) : VERDICT_DONE;
    /* A response vouches for all before it. */
    if (!list_is_empty(&ours->dma.writes))
        return VERDICT_BLOCKED;
    return verb_is_atomic(packet->kind.verb) ? answer_atomic(qp, packet) : answer_read(qp, packet);
}

static void note_refusal(struct wire_responder *ours, enum verdict verdict, uint32_t psn)
{
    ours->refusal = verdict_syndrome(verdict);
    ours->refused_psn = psn;
}

/* A copy that the tenant failed to make. Returns the verdict on the request that it was for. */
static enum verdict note_fault(struct wire_responder *ours)
{
    uint32_t tag = ours->dma.fault_tag;
    enum verdict verdict = tag & TAG_IS_SEND ? VERDICT_REMOTE_OPERATION : VERDICT_REMOTE_ACCESS;

    note_refusal(ours, verdict, tag >> TAG_PSN_SHIFT);
    dma_queue_reset(&ours->dma);
    return verdict;
}

/* Returns whether the QP is still ready. */
static bool meet_fault(struct qp *qp)
{
    if (unlikely(qp->wire->responder.dma.fault))
        responder_refuse(qp, note_fault(&qp->wire->responder));
    return qp_is_ready(qp);
}

enum verdict wire_take_request(struct qp *qp, const struct rx_packet *rx_packet)
{
    struct wire_responder *ours = &qp->wire->responder;

    if (qp->type == IBV_QPT_UD)
        return take_datagram(qp, rx_packet);
    if (!meet_fault(qp))
        return VERDICT_DONE;

    enum verdict verdict = execute(qp, &rx_packet->packet);
    if (verdict == VERDICT_DONE || verdict == VERDICT_BLOCKED || verdict == VERDICT_UNFINISHED)
        return verdict;
    if (qp->type == IBV_QPT_UC) {
        qp->context->tenant->counters.dropped_packets++;
        receiver_drop_message(&ours->receiver);
    } else if (verdict == VERDICT_NOT_READY) {
        receiver_put_off(&ours->receiver, qp->attributes.min_rnr_timer);
    } else if (verdict != VERDICT_NO_ANSWER) {
        note_refusal(ours, verdict, ours->receiver.expected);
    }
    return VERDICT_DONE;
}

/* The first PSN that no answer may vouch for yet. */
static uint32_t unsettled_psn(const struct wire_responder *ours)
{
    return list_is_empty(&ours->dma.writes)
               ? ours->receiver.expected
               : dma_queue_oldest_tag(&ours->dma.writes) >> TAG_PSN_SHIFT;
}

void wire_acknowledge(struct qp *qp)
{
    struct wire_responder *ours = &qp->wire->responder;
    struct engine *engine = qp->context->engine;
    struct packet answer;

    if (!meet_fault(qp))
        return;

    uint64_t until_ns =
        receiver_hold_ack(&ours->receiver, qp->wire->link->outbox.last_request, engine->now_ns);
    if (until_ns) {
        timer_set(&engine->timers, &ours->tx.pause, until_ns);
        return;
    }
    while (receiver_take_answer(&ours->receiver, unsettled_psn(ours), &answer))
        emit_answer(qp, &answer);
}

void wire_send_final_ack(struct qp *qp, bool is_closing)
{
    struct wire *wire = qp->wire;
    struct wire_responder *ours = &wire->responder;

    if (is_closing)
        staging_reap(&qp->context->memory.staging);
    if (ours->dma.fault)
        note_fault(ours);
    if (!is_closing && !list_is_empty(&ours->dma.writes))
        return;

    bool refuses = ours->refusal && list_is_empty(&ours->dma.writes);
    struct packet answer =
        refuses ? packet_acknowledge(ours->refused_psn, ours->refusal, ours->receiver.msn)
                : packet_acknowledge(psn_previous(unsettled_psn(ours)), SYNDROME_ACK,
                                     ours->receiver.msn);
    dma_queue_reset(&ours->dma);
    if (ours->has_sent_final_ack || qp->type != IBV_QPT_RC)
        return;
    ours->has_sent_final_ack = true;
    answer.qpn = qp->attributes.dest_qp_num;
    /* An ACK from beyond a response that was cut short would only make the peer ask again. */
    if (refuses || answer.psn != ours->receiver.acked_psn)
        emit_answer(qp, &answer);
    outbox_flush(&wire->link->outbox);
    if (!qp->context->tenant->faults.port_is_down &&
        (refuses || ours->receiver.expected != qp->attributes.rq_psn))
        time_wait_enter(wire->link, qp->number, &wire->av, &answer);
}
