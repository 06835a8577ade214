/*
 * Loss recovery on RC is go-back-N, and is divided among three modules. roce/sender.h works only in
 * PSNs, and decides what has been acknowledged and when to go back. transport/requester.c works
 * only in WQE indices and byte offsets. This file translates between them.
 *
 * The translation rests on one pair of values: the requester's `acked` is the oldest request that
 * is not wholly acknowledged, and `oldest_psn` is that request's first PSN. When the sender's first
 * unacknowledged PSN advances, wire_requester_update_acked() reads the WQEs' lengths from the ring
 * and steps both values over each finished request. The PSNs that are left over give the offset
 * into the oldest request, and that offset is also where a READ response is placed.
 *
 * A NAK, a missing response or a timeout makes the sender move its `next` PSN to the first
 * unacknowledged PSN. An ACK can do so too, in the forward direction, if it covers packets that
 * were about to be resent. apply_sender_changes() sees that `next` has moved, and calls
 * requester_seek() with the matching request and offset. From there the requester retransmits by
 * its ordinary loop. apply_sender_changes() also passes round-trip times and losses to the host's
 * congestion window (link/remote_host.h), and releases the bytes that are no longer in flight.
 */
#include "host/nic/wire/wire_requester.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/request_packet.h"
#include "host/nic/transport/requester.h"
#include "host/nic/transport/source.h"

static_assert(LIMIT_READS <= SENDER_MAX_READS, "the sender keeps track of each");

/* The most that one READ request packet asks for. */
#define LARGEST_READ_BYTES MIB
/*
 * A QP retries at least this long if its peer is behind a gateway. With the timeout that most
 * programs choose, the QP would fail after half a second, before another gateway has taken over.
 */
#define GATEWAY_SILENCE_NS (5 * SECOND)

static void on_retransmit_timer(struct timer *retransmit_timer)
{
    job_wake(&container_of(retransmit_timer, struct wire, requester.retransmit_timer)->qp->job);
}

void wire_requester_init(struct qp *qp)
{
    struct wire_requester *state = &qp->wire->requester;

    sender_init(&state->sender, &qp->attributes, qp->attributes.sq_psn);
    state->sender.least_silence_ns = qp->wire->is_through_gateway ? GATEWAY_SILENCE_NS : 0;
    state->retransmit_timer.fire = on_retransmit_timer;
    state->oldest_psn = qp->attributes.sq_psn;
    qp->requester.awaits_acks = qp_is_reliable(qp);
}

static void dequeue_waiter(struct wire *wire)
{
    struct waiter *waiter = &wire->requester.tx.waiter;

    if (qp_is_reliable(wire->qp))
        remote_host_dequeue(wire->path->remote_host, wire->path->wait_queue, waiter);
    else
        tx_socket_dequeue(&wire->path->tx_socket, waiter);
}

void wire_requester_stop(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct wire_requester *state = &wire->requester;

    timer_cancel(&qp->context->engine->deferrable_timers, &state->retransmit_timer);
    dequeue_waiter(wire);
    remote_host_release(wire->path->remote_host, state->charged_bytes);
    state->charged_bytes = state->allowance_bytes = state->burst_bytes = 0;
}

static void end_burst(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct wire_requester *state = &wire->requester;

    state->allowance_bytes = 0;
    if (!state->burst_bytes)
        return;
    sender_end_burst(&state->sender, state->burst_bytes, state->burst_repeats,
                     qp->context->engine->now_ns);
    remote_host_charge(wire->path->remote_host, wire->path->wait_queue, &state->tx.waiter,
                       state->burst_bytes);
    state->charged_bytes += state->burst_bytes;
    state->burst_bytes = 0;
    state->burst_repeats = false;
}

/* Whether the remote host's window has room for a packet. If not, the QP will be woken. */
static bool passes_window(struct qp *qp, uint32_t cost_bytes)
{
    struct path *path = qp->wire->path;
    struct wire_requester *state = &qp->wire->requester;
    const struct port_tenant *tenant = qp->context->tenant;

    /* A probe takes no room. Otherwise QPs whose peers are silent could keep the window closed. */
    if (sender_probes_silence(&state->sender) || cost_bytes <= state->allowance_bytes)
        return true;
    if (state->burst_bytes) {
        /*
         * Each burst gets a turn of its own, so that its round trip is timed from when it is sent.
         */
        turn_end(&qp->context->engine->turn);
        job_wake(&qp->job);
    } else {
        /* The weights may have changed since the path was created. */
        if (port_is_isolated(tenant->port)) {
            path->wait_queue->node.weight = tenant->run_queues[0].share.weight;
            path->wait_queue->node.parent->weight = tenant->account->shares[0].weight;
        }
        state->allowance_bytes =
            remote_host_acquire(path->remote_host, path->wait_queue, &state->tx.waiter, cost_bytes);
    }
    state->tx.is_blocked = cost_bytes > state->allowance_bytes;
    return !state->tx.is_blocked;
}

static bool may_send(struct qp *qp, uint32_t payload_size)
{
    struct wire_requester *state = &qp->wire->requester;

    if (!qp_is_reliable(qp))
        return wire_passes_tx_socket(qp, &state->tx, payload_size);
    /*
     * Queued responses may be blocked on the tenant's staged writes. Send nothing more, so that
     * they do not pile up.
     */
    return sender_may_send(&state->sender, qp->context->engine->now_ns) &&
           list_is_empty(&qp->wire->rx_responses) && wire_passes_throttle(qp, &state->tx) &&
           passes_window(qp, link_packet_cost(payload_size));
}

/* `size` is the payload of the packet, or of the `psns` responses that the packet asks for. */
static void record_sent(struct qp *qp, const struct packet *packet, uint32_t psns, uint32_t size)
{
    struct wire_requester *state = &qp->wire->requester;
    struct engine *engine = qp->context->engine;
    uint32_t cost_bytes = size + psns * link_packet_cost(0);

    if (!qp_is_reliable(qp)) {
        tx_socket_charge(&qp->wire->path->tx_socket, cost_bytes);
        return;
    }
    if (wire_requester_is_resending(qp)) {
        state->burst_repeats = true;
        engine->turn.unmetered_bytes += size;
        qp->context->tenant->counters.resent_packets++;
    }
    if (!sender_probes_silence(&state->sender)) {
        state->burst_bytes += cost_bytes;
        state->allowance_bytes -= min_u64(state->allowance_bytes, cost_bytes);
    }
    sender_note_sent(&state->sender, psns, verb_has_response(packet->kind.verb), engine->now_ns);
}

/* Describes the next packet of the current request, except for its payload. */
static struct packet describe_packet(const struct qp *qp, bool starts, bool ends)
{
    const struct requester *requester = &qp->requester;
    struct packet packet = request_packet_describe(qp, starts, ends);

    packet.psn = qp_is_reliable(qp)
                     ? qp->wire->requester.sender.next
                     : psn_add(requester->message.psn,
                               requester->offset / mtu_bytes(qp->attributes.path_mtu));
    return packet;
}

static enum verdict send_payload(struct qp *qp, uint32_t *size)
{
    const struct requester *requester = &qp->requester;
    uint32_t left = requester->work.size - requester->offset;

    *size = min_u64(left, mtu_bytes(qp->attributes.path_mtu));
    if (!may_send(qp, *size))
        return VERDICT_BLOCKED;

    struct packet packet = describe_packet(qp, requester->offset == 0, *size == left);
    packet.size = *size;

    enum verdict verdict =
        wire_gather(qp, &qp->wire->requester.tx, &packet, requester->offset, source_copy);
    if (verdict == VERDICT_DONE) {
        wire_emit(qp, &packet);
        record_sent(qp, &packet, 1, *size);
    }
    return verdict;
}

/*
 * Nothing acknowledges a READ response, so only the requester can pace the responses. A READ is
 * therefore requested in parts, each of which fits the window. If the QP allows few outstanding
 * READs, each part is a larger fraction of the window. Any other request that gets a response is
 * one part.
 */
static enum verdict ask_for_response(struct qp *qp, uint32_t *size)
{
    const struct requester *requester = &qp->requester;
    struct wire_requester *state = &qp->wire->requester;
    uint32_t mtu = mtu_bytes(qp->attributes.path_mtu);
    uint32_t left = requester->work.size - requester->offset;
    uint32_t part_bytes = min_u64(qp->wire->path->remote_host->congestion.window_bytes /
                                      clamp_u64(qp->attributes.max_rd_atomic, 1, 4),
                                  LARGEST_READ_BYTES);
    uint32_t psns =
        sender_read_psns(&state->sender, clamp_u64(part_bytes / link_packet_cost(mtu), 1,
                                                   packets_for(left, qp->attributes.path_mtu)));

    *size = min_u64(left, (uint64_t)psns * mtu);
    if (!psns || !may_send(qp, *size))
        return VERDICT_BLOCKED;

    struct packet packet = describe_packet(qp, true, true);
    if (packet.kind.verb == IBV_WR_RDMA_READ) {
        packet.remote.addr += requester->offset;
        packet.remote.length = *size;
    } else if (packet.size) {
        memcpy(wire_payload(qp, &packet), packet.payload, packet.size);
    }
    wire_emit(qp, &packet);
    record_sent(qp, &packet, psns, *size);
    return VERDICT_DONE;
}

enum verdict wire_requester_send(struct qp *qp, struct qp *peer, uint32_t *size)
{
    const struct requester *requester = &qp->requester;
    const struct send_work *work = &requester->work;

    (void)peer;
    /* The program has shortened a WQE that is being retransmitted. */
    if (unlikely(requester->offset && requester->offset >= work->size))
        return VERDICT_LOCAL_OPERATION;
    if (work->operation->kind == OPERATION_ATOMIC &&
        !mr_check(qp->pd, &work->sges[0], IBV_ACCESS_LOCAL_WRITE))
        return VERDICT_LOCAL_PROTECTION;
    return verb_has_response(work->wqe.opcode) ? ask_for_response(qp, size)
                                               : send_payload(qp, size);
}

enum verdict wire_requester_send_datagram(struct qp *qp, const union ibv_gid *host, bool replicates)
{
    const struct send_work *work = &qp->requester.work;
    const struct route *route = &work->route;
    struct link *link = qp->wire->link;
    const struct vport *vport = &qp->context->vport;
    struct address_vector av =
        vport->network ? link_tunnel_av(link, host, route->traffic_class,
                                        vport_tunnel(vport, &qp->acl.path, &route->destination,
                                                     route->hop_limit))
                       : link_av(link, host, route->traffic_class, route->hop_limit);

    if (!av.port || !link_reaches(link, host)) {
        link->counters.unsent_packets++;
        return VERDICT_DONE;
    }
    if (!may_send(qp, work->size))
        return VERDICT_BLOCKED;

    struct packet packet = request_packet_describe_datagram(qp);
    copy_bytes(wire_payload(qp, &packet), packet.payload, packet.size);
    av.tunnel.replicates = replicates;
    wire_emit_to(qp, &av, &packet);
    record_sent(qp, &packet, 1, work->size);
    return VERDICT_DONE;
}

/*
 * Reads the oldest request's WQE from the ring again. A program that has changed the WQE corrupts
 * only its own connection.
 */
static const struct send_work *load_oldest(struct qp *qp)
{
    struct wire_requester *state = &qp->wire->requester;

    if (!state->has_oldest && send_work_load(&state->oldest, &qp->memory, qp->requester.acked,
                                             &qp->attributes.cap) != IBV_WC_SUCCESS)
        state->oldest = (struct send_work){.operation = operation_find(IBV_WR_SEND)};
    state->has_oldest = true;
    return &state->oldest;
}

void wire_requester_update_acked(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct wire_requester *state = &qp->wire->requester;

    for (; requester->acked != requester->sent; requester->acked++) {
        const struct send_work *work = load_oldest(qp);
        uint32_t psns = operation_is_local(work->operation)
                            ? 0
                            : packets_for(work->size, qp->attributes.path_mtu);

        if (psn_distance(state->oldest_psn, state->sender.unacked) < psns)
            return;
        state->oldest_psn = psn_add(state->oldest_psn, psns);
        state->has_oldest = false;
        qp->context->engine->turn.work += WORK_PER_REQUEST;
    }
}

/* Returns the offset of the first unacknowledged byte in the oldest request. */
static uint32_t unacked_offset(const struct qp *qp)
{
    const struct wire_requester *state = &qp->wire->requester;

    return psn_distance(state->oldest_psn, state->sender.unacked) *
           mtu_bytes(qp->attributes.path_mtu);
}

/*
 * Call this after the sender has processed a packet or a timeout. `next_before` is the sender's
 * `next` from before that.
 */
static void apply_sender_changes(struct qp *qp, uint32_t next_before,
                                 const struct sender_events *events, bool wants_low_delay)
{
    struct wire_requester *state = &qp->wire->requester;
    const struct sender *sender = &state->sender;
    struct remote_host *host = qp->wire->path->remote_host;
    struct tenant_counters *counters = &qp->context->tenant->counters;
    uint64_t now_ns = qp->context->engine->now_ns;

    wire_requester_update_acked(qp);
    if (sender->next != next_before || sender->failure) {
        requester_seek(qp, unacked_offset(qp), state->oldest_psn, sender->failure);
        state->tx.partial_bytes = 0;
    }
    counters->timeouts += events->timeouts;
    counters->rnr_waits += events->rnr_waits;
    if (events->round_trip_ns)
        congestion_observe(&host->congestion, events->timed_bytes, events->round_trip_ns,
                           wants_low_delay, now_ns);
    if (events->saw_loss)
        congestion_note_loss(&host->congestion, now_ns);
    /*
     * A timeout does not shrink the window, because the peer QP may simply be gone or not yet
     * ready. Charge the tenant instead.
     */
    if (events->silence_ns)
        remote_host_charge_timeout(host, qp->wire->path->wait_queue, state->charged_bytes,
                                   events->silence_ns);
    if (state->charged_bytes != sender->in_flight_bytes)
        remote_host_release(host, state->charged_bytes - sender->in_flight_bytes);
    state->charged_bytes = sender->in_flight_bytes;
}

static enum ibv_wc_status check_response(struct qp *qp, const struct packet *packet)
{
    const struct send_work *work = load_oldest(qp);
    uint32_t offset = unacked_offset(qp);
    bool is_atomic = packet->kind.role == ROLE_ATOMIC_RESPONSE;

    if (verb_has_empty_response(work->wqe.opcode))
        return is_atomic || packet->size ? IBV_WC_BAD_RESP_ERR : IBV_WC_SUCCESS;
    if (work->inline_data || offset > work->size ||
        (is_atomic ? work->operation->kind != OPERATION_ATOMIC
                   : !operation_is_read(work->operation)) ||
        (is_atomic ? sizeof(packet->original) : packet->size) !=
            min_u64(work->size - offset, mtu_bytes(qp->attributes.path_mtu)))
        return IBV_WC_BAD_RESP_ERR;
    return IBV_WC_SUCCESS;
}

static enum verdict place_response(struct qp *qp, const struct packet *packet)
{
    struct requester *requester = &qp->requester;
    struct wire_requester *state = &qp->wire->requester;
    bool is_atomic = packet->kind.role == ROLE_ATOMIC_RESPONSE;
    const uint8_t *data = is_atomic ? (const uint8_t *)&packet->original : packet->payload;
    uint32_t size = is_atomic ? sizeof(packet->original) : packet->size;
    struct dma_write_info info = {.tag = requester->acked, .qp_handle = qp->handle};

    while (state->placed < size) {
        struct span to = {.size = size - state->placed};

        if (!mr_lookup_resolve_list(&requester->lookup, state->oldest.sges,
                                    unacked_offset(qp) + state->placed, IBV_ACCESS_LOCAL_WRITE,
                                    &to))
            return VERDICT_LOCAL_PROTECTION;

        uint32_t taken = dma_write(&requester->dma, &to, data + state->placed, &info);
        if (!taken)
            return VERDICT_BLOCKED;
        state->placed += taken;
    }
    qp->context->engine->turn.work += size;
    return VERDICT_DONE;
}

bool wire_requester_receive(struct qp *qp, const struct packet *packet)
{
    struct wire_requester *state = &qp->wire->requester;
    struct sender *sender = &state->sender;
    uint64_t now_ns = qp->context->engine->now_ns;
    uint32_t next_before = sender->next;
    struct sender_events events = {0};
    enum verdict verdict = VERDICT_DONE;

    if (sender_receive(sender, packet, now_ns, &events)) {
        wire_requester_update_acked(qp);

        enum ibv_wc_status status = check_response(qp, packet);
        if (!status && (verdict = place_response(qp, packet)) == VERDICT_LOCAL_PROTECTION)
            status = IBV_WC_LOC_PROT_ERR;
        if (status)
            sender_fail(sender, status);
        else if (verdict == VERDICT_DONE)
            sender_take_response(sender, now_ns, &events);
        else
            sender_forget_bursts(sender);
    }
    apply_sender_changes(qp, next_before, &events, packet->becn || wire_wants_low_delay(qp));
    if (verdict != VERDICT_BLOCKED)
        state->placed = 0;
    return verdict != VERDICT_BLOCKED;
}

/*
 * Only ever moves the timer earlier, because a needless wake-up costs less than moving the timer
 * for each ACK.
 */
static void arm_retransmit_timer(struct qp *qp, uint64_t deadline_ns)
{
    struct timer *retransmit_timer = &qp->wire->requester.retransmit_timer;

    if (deadline_ns < (timer_is_set(retransmit_timer) ? retransmit_timer->node.key : NEVER))
        timer_set(&qp->context->engine->deferrable_timers, retransmit_timer, deadline_ns);
}

enum job_outcome wire_requester_run(struct qp *qp)
{
    struct wire *wire = qp->wire;
    struct sender *sender = &wire->requester.sender;
    uint64_t now_ns = qp->context->engine->now_ns;

    /*
     * Do not time out while responses are queued, because that delay is this host's and not the
     * peer's.
     */
    if (sender_deadline_ns(sender, now_ns) <= now_ns && list_is_empty(&wire->rx_responses)) {
        uint32_t next_before = sender->next;
        struct sender_events events = {0};

        sender_expire(sender, now_ns, &events);
        apply_sender_changes(qp, next_before, &events, false);
    }
    wire->requester.tx.is_blocked = false;

    enum job_outcome outcome = requester_run(qp);
    if (qp->state != IBV_QPS_RTS)
        return outcome;
    end_burst(qp);
    if (qp_is_reliable(qp) && (outcome != JOB_SLEEPS || wire->requester.tx.is_blocked))
        remote_host_wake_next(wire->path->remote_host);
    else if (!wire->requester.tx.is_blocked)
        dequeue_waiter(wire);
    if (list_is_empty(&wire->rx_responses))
        arm_retransmit_timer(qp, sender_deadline_ns(sender, now_ns));
    return outcome;
}
