#include "host/nic/wire/wire_responder.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/atomic.h"
#include "host/nic/transport/datagram.h"
#include "host/nic/transport/responder.h"
#include "host/nic/wire/wire.h"

static_assert(LIMIT_READS <= RECEIVER_SAVED_ATOMICS, "any atomic that is out may be repeated");

/*
 * DMA tags wrap at 32 bits, so the 24-bit PSN goes in the top bits. The low bit tells a SEND from
 * other requests, which decides the NAK after a DMA error.
 */
#define TAG_PSN_SHIFT 8
#define TAG_IS_SEND 1

static uint32_t tag_of(const struct packet *packet)
{
    return packet->psn << TAG_PSN_SHIFT |
           (verb_of_start(packet->kind.verb) == IBV_WR_SEND ? TAG_IS_SEND : 0);
}

static void emit_response(struct qp *qp, struct packet *response)
{
    response->becn = wire_wants_low_delay(qp);
    wire_emit(qp, response);
}

/* A server that only responds is classified by the requests that it receives. */
static void classify(struct qp *qp, uint64_t size)
{
    struct port_tenant *tenant = qp->context->tenant;
    bool is_last = qp->wire->rx_requests.next == qp->wire->rx_requests.previous;

    classifier_observe(&tenant->classifier, 1, size, is_last, qp->context->engine->now_ns);
    port_tenant_update_class(tenant);
}

void wire_responder_init(struct qp *qp)
{
    receiver_init(&qp->wire->responder.receiver, qp->attributes.rq_psn);
}

void wire_responder_begin(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *state = &qp->wire->responder;
    struct tenant_counters *counters = &qp->context->tenant->counters;

    state->progress = state->tx.partial_bytes = 0;
    state->is_checked = state->atomic.is_applied = false;
    if (qp->type == IBV_QPT_UD)
        return;
    state->arrival = receiver_classify(&state->receiver, packet, qp->attributes.path_mtu);
    counters->repeated_packets += state->arrival == ARRIVAL_DUPLICATE;
    counters->early_packets += state->arrival == ARRIVAL_OUT_OF_SEQUENCE;
    if (state->arrival == ARRIVAL_EXPECTED && packet->kind.ends && packet->kind.verb != WR_FLUSH)
        classify(qp, max_u64(state->receiver.offset + packet->size, state->receiver.remote.length));
}

/*
 * `struct receiver` has already checked the packet's PSN, so give the message the PSN that the
 * responder expects.
 */
static struct message describe(const struct qp *qp, const struct packet *packet,
                               struct ibv_sge remote, uint32_t psns)
{
    return (struct message){
        .operation = operation_find(packet->kind.verb),
        .remote = remote,
        .immediate = packet->immediate,
        .psn = qp->responder.expected_psn,
        .next_psn = psn_add(packet->psn, psns),
        .srq_number = packet->srq_number,
        .solicited = packet->solicited,
    };
}

static enum verdict receive_datagram(struct qp *qp, const struct rx_packet *rx_packet)
{
    const struct packet *packet = &rx_packet->packet;
    struct ip_fields fields = link_fields_in(&qp->wire->link->socket, &rx_packet->av);
    uint8_t bytes[GRH_BYTES + PACKET_MAX_PAYLOAD];
    struct engine *engine = qp->context->engine;

    fields.traffic_class &= ~ECN_MASK;
    datagram_write_header(bytes, &fields, rx_packet->size);
    memcpy(bytes + GRH_BYTES, packet->payload, packet->size);

    enum verdict verdict = datagram_receive(qp, packet, bytes);
    if (verdict == VERDICT_NO_BUFFER) {
        timer_set(&engine->timers, &qp->wire->responder.tx.pause_timer,
                  engine->now_ns + NO_BUFFER_WAIT_NS);
        return VERDICT_BLOCKED;
    }
    qp->wire->link->counters.stray_packets += verdict == VERDICT_NO_RESPONSE;
    return VERDICT_DONE;
}

static enum verdict place_payload(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *state = &qp->wire->responder;
    const struct receiver *receiver = &state->receiver;
    struct message message = describe(qp, packet, receiver->remote, 1);

    /*
     * A SEND's size is known only at its last packet. Until then, claim one more byte, so that the
     * message does not complete.
     */
    if (receiver->verb == IBV_WR_SEND)
        message.remote.length = receiver->offset + packet->size + !packet->kind.ends;
    do {
        struct fragment fragment = {
            .offset = receiver->offset + state->progress,
            .size = packet->size - state->progress,
            .data = packet->payload + state->progress,
            .dma = &state->dma,
            .tag = tag_of(packet),
        };
        enum verdict verdict = responder_place(qp, &message, &fragment);

        if (verdict != VERDICT_DONE)
            return verdict;
        state->progress += fragment.size;
    } while (state->progress < packet->size);
    qp->context->engine->turn.work += packet->size;
    receiver_accept(&state->receiver, packet, qp->attributes.path_mtu);
    return VERDICT_DONE;
}

static enum verdict execute_once(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *state = &qp->wire->responder;
    struct message message = describe(qp, packet, packet->remote, 1);
    struct atomic_request atomic = {
        .message = &message,
        .operands = {packet->compare_add, packet->swap},
        .dma = &state->dma,
        .tag = tag_of(packet),
    };

    if (packet->kind.verb == WR_FLUSH)
        return responder_execute_flush(
            qp, &message,
            &(struct flush_scope){packet->remote.length, packet->placement, packet->selectivity});
    if (packet->kind.verb == IBV_WR_ATOMIC_WRITE)
        memcpy(&atomic.operands.swap, packet->payload, sizeof(atomic.operands.swap));
    return atomic_apply(&state->atomic, qp, &atomic);
}

/* Answers an atomic, an ATOMIC WRITE or a FLUSH. A duplicate is not executed again. */
static enum verdict respond_once(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *state = &qp->wire->responder;
    struct packet response = packet_acknowledge(packet->psn, SYNDROME_ACK, 0);
    bool has_result = verb_is_atomic(packet->kind.verb);

    if (state->arrival == ARRIVAL_EXPECTED) {
        enum verdict verdict = execute_once(qp, packet);

        if (verdict != VERDICT_DONE)
            return verdict;
        receiver_accept(&state->receiver, packet, qp->attributes.path_mtu);
        if (has_result)
            receiver_save_atomic(&state->receiver, packet->psn, state->atomic.original);
    }
    response.kind = packet_kind_of_response(packet->kind.verb);
    response.msn = state->receiver.msn;
    if (!has_result || receiver_find_atomic(&state->receiver, packet->psn, &response.original))
        emit_response(qp, &response);
    return VERDICT_DONE;
}

static void fetch_ahead(struct qp *qp, const struct message *message, uint32_t tag)
{
    struct wire_responder *state = &qp->wire->responder;

    while (state->fetched < message->remote.length) {
        struct span span = {.size = message->remote.length - state->fetched};

        if (!responder_peek_read(qp, message, state->fetched, &span) ||
            !(span.size = dma_fetch_if_staged(&state->dma, &span, tag)))
            return;
        state->fetched += span.size;
    }
}

/* A wire_payload_source for the READ at the head of `rx_requests`. */
static enum verdict copy_response(struct qp *qp, uint32_t offset, uint8_t *to, uint32_t *size)
{
    struct wire_responder *state = &qp->wire->responder;
    const struct packet *request =
        &list_first(&qp->wire->rx_requests, struct rx_packet, link)->packet;
    struct message message = describe(qp, request, request->remote, 0);
    struct span from = {.size = *size};

    if (!responder_peek_read(qp, &message, offset, &from))
        return VERDICT_REMOTE_ACCESS;

    const uint8_t *data = from.direct;
    if (!data) {
        if (!dma_is_fetching(&state->dma, &from, tag_of(request))) {
            dma_queue_drop_fetches(&state->dma);
            state->fetched = offset;
        }
        fetch_ahead(qp, &message, tag_of(request));
        if (!(data = dma_await(&state->dma, &from, tag_of(request))))
            return VERDICT_BLOCKED;
    }
    copy_bytes(to, data, from.size);
    if (!from.direct)
        dma_use_fetched(&state->dma, from.size);
    *size = from.size;
    return VERDICT_DONE;
}

static enum verdict check_read(struct qp *qp, const struct packet *request)
{
    uint32_t size = request->remote.length;
    struct message message =
        describe(qp, request, request->remote, packets_for(size, qp->attributes.path_mtu));
    enum verdict verdict = responder_locate_read(qp, &message, 0, &(struct span){.size = size});

    if (verdict == VERDICT_DONE) {
        responder_advance(qp, &message, 0, size);
        receiver_accept(&qp->wire->responder.receiver, request, qp->attributes.path_mtu);
        qp->wire->responder.is_checked = true;
    }
    return verdict;
}

/*
 * Sends the next READ response. A duplicate READ reads the memory again, so no response is stored.
 */
static enum verdict respond_to_read(struct qp *qp, const struct packet *request)
{
    struct wire_responder *state = &qp->wire->responder;
    struct turn *turn = &qp->context->engine->turn;
    uint32_t mtu = mtu_bytes(qp->attributes.path_mtu);
    uint32_t left = request->remote.length - state->progress;
    enum verdict verdict = VERDICT_DONE;

    if (state->arrival == ARRIVAL_EXPECTED && !state->is_checked &&
        (verdict = check_read(qp, request)) != VERDICT_DONE)
        return verdict;

    struct packet response = packet_acknowledge(psn_add(request->psn, state->progress / mtu),
                                                SYNDROME_ACK, state->receiver.msn);
    response.size = min_u64(left, mtu);
    response.kind =
        (struct packet_kind){ROLE_READ_RESPONSE, 0, state->progress == 0, response.size == left};
    if (!wire_passes_tx_socket(qp, &state->tx, response.size))
        return VERDICT_BLOCKED;
    verdict = wire_gather(qp, &state->tx, &response, state->progress, copy_response);
    if (verdict == VERDICT_REMOTE_ACCESS) {
        dma_queue_drop_fetches(&state->dma);
        /*
         * A duplicate may be a stale copy of a READ whose region the program has since
         * deregistered.
         */
        if (state->arrival == ARRIVAL_DUPLICATE)
            return VERDICT_DONE;
        state->receiver.expected = response.psn;
        return responder_refuse(qp, verdict);
    }
    if (verdict != VERDICT_DONE)
        return verdict;
    emit_response(qp, &response);
    tx_socket_charge(&qp->wire->path->tx_socket, link_packet_cost(response.size));
    turn->work += response.size;
    turn->wire_bytes += response.size;
    turn->unmetered_bytes += response.size;
    state->progress += response.size;
    if (!response.kind.ends)
        return VERDICT_UNFINISHED;
    dma_queue_drop_fetches(&state->dma);
    return VERDICT_DONE;
}

static enum verdict execute(struct qp *qp, const struct packet *packet)
{
    struct wire_responder *state = &qp->wire->responder;

    if (state->arrival == ARRIVAL_INVALID)
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    if (state->arrival == ARRIVAL_OUT_OF_SEQUENCE)
        return VERDICT_DONE;
    if (!verb_has_response(packet->kind.verb))
        return state->arrival == ARRIVAL_EXPECTED ? place_payload(qp, packet) : VERDICT_DONE;
    /*
     * A response implicitly acknowledges every earlier request, so earlier writes must have landed.
     */
    if (!list_is_empty(&state->dma.writes))
        return VERDICT_BLOCKED;
    return packet->kind.verb == IBV_WR_RDMA_READ ? respond_to_read(qp, packet)
                                                 : respond_once(qp, packet);
}

static void record_nak(struct wire_responder *state, enum verdict verdict, uint32_t psn)
{
    state->nak_syndrome = verdict_syndrome(verdict);
    state->nak_psn = psn;
}

/*
 * Records the NAK for a failed bounce request, and returns the verdict on the request that it
 * served.
 */
static enum verdict record_dma_error(struct wire_responder *state)
{
    uint32_t tag = state->dma.error_tag;
    enum verdict verdict = tag & TAG_IS_SEND ? VERDICT_REMOTE_OPERATION : VERDICT_REMOTE_ACCESS;

    record_nak(state, verdict, tag >> TAG_PSN_SHIFT);
    dma_queue_reset(&state->dma);
    return verdict;
}

/* Fails the QP if a bounce request has failed. Returns whether the QP is still ready. */
static bool check_dma_error(struct qp *qp)
{
    if (unlikely(qp->wire->responder.dma.error))
        responder_refuse(qp, record_dma_error(&qp->wire->responder));
    return qp_is_ready(qp);
}

enum verdict wire_responder_execute(struct qp *qp, const struct rx_packet *rx_packet)
{
    struct wire_responder *state = &qp->wire->responder;

    if (qp->type == IBV_QPT_UD)
        return receive_datagram(qp, rx_packet);
    if (!check_dma_error(qp))
        return VERDICT_DONE;

    enum verdict verdict = execute(qp, &rx_packet->packet);
    if (verdict == VERDICT_DONE || verdict == VERDICT_BLOCKED || verdict == VERDICT_UNFINISHED)
        return verdict;
    if (qp->type == IBV_QPT_UC) {
        qp->context->tenant->counters.dropped_packets++;
        receiver_drop_message(&state->receiver);
    } else if (verdict == VERDICT_RNR) {
        receiver_queue_rnr_nak(&state->receiver, qp->attributes.min_rnr_timer);
    } else if (verdict != VERDICT_NO_RESPONSE) {
        record_nak(state, verdict, state->receiver.expected);
    }
    return VERDICT_DONE;
}

/* Returns the first PSN that must not be acknowledged yet. */
static uint32_t first_unlanded_psn(const struct wire_responder *state)
{
    return list_is_empty(&state->dma.writes)
               ? state->receiver.expected
               : dma_queue_oldest_tag(&state->dma.writes) >> TAG_PSN_SHIFT;
}

void wire_responder_acknowledge(struct qp *qp)
{
    struct wire_responder *state = &qp->wire->responder;
    struct engine *engine = qp->context->engine;
    struct packet response;

    if (!check_dma_error(qp))
        return;

    uint64_t until_ns =
        receiver_delay_ack(&state->receiver, qp->wire->link->outbox.last_request, engine->now_ns);
    if (until_ns) {
        timer_set(&engine->timers, &state->tx.pause_timer, until_ns);
        return;
    }
    while (receiver_take_ack(&state->receiver, first_unlanded_psn(state), &response))
        emit_response(qp, &response);
}

void wire_responder_send_final_ack(struct qp *qp, bool is_closing)
{
    struct wire *wire = qp->wire;
    struct wire_responder *state = &wire->responder;

    if (is_closing)
        staging_reap(&qp->context->memory.staging);
    if (state->dma.error)
        record_dma_error(state);
    if (!is_closing && !list_is_empty(&state->dma.writes))
        return;

    bool sends_nak = state->nak_syndrome && list_is_empty(&state->dma.writes);
    struct packet response =
        sends_nak ? packet_acknowledge(state->nak_psn, state->nak_syndrome, state->receiver.msn)
                  : packet_acknowledge(psn_previous(first_unlanded_psn(state)), SYNDROME_ACK,
                                       state->receiver.msn);
    dma_queue_reset(&state->dma);
    if (state->has_sent_final_ack || !qp_is_reliable(qp) || qp->type == IBV_QPT_XRC_SEND)
        return;
    state->has_sent_final_ack = true;
    response.transport = transport_peer_type(qp->type);
    response.qpn = qp->attributes.dest_qp_num;
    /*
     * Skip a repeated ACK. If a READ's responses were cut short, the ACK would only make the peer
     * ask again.
     */
    if (sends_nak || response.psn != state->receiver.acked_psn)
        emit_response(qp, &response);
    outbox_flush(&wire->link->outbox);
    if (!qp->context->tenant->faults.port_is_down &&
        (sends_nak || state->receiver.expected != qp->attributes.rq_psn))
        time_wait_enter(wire->link, qp->number, &wire->av, &response);
}
