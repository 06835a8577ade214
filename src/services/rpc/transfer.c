/*
 * Sends a call's packets, and recovers from loss by go-back-N. The receiver of a message accepts
 * its packets only in order.
 *
 * When a packet arrives beyond a gap, the call goes back to its first unanswered packet. One loss
 * produces many gap reports, so each packet carries the call's `round`, which the server echoes.
 * Going back increments the round, and reports from earlier rounds are ignored.
 *
 * Silence may only mean that the server is slow. So a timeout sends a single packet as a probe, and
 * the answer to the probe says where to continue.
 */
#include <errno.h>

#include "services/rpc/core.h"

static unsigned slot_bit(const struct call *call)
{
    return 1U << call->number % RPC_SLOTS;
}

void transfer_charge(struct call *call, uint32_t credits)
{
    int change = (int)credits - call->charged;

    call->charged = credits;
    call->session->credits = (int16_t)(call->session->credits - change);
    call->session->core->client.credits -= change;
}

/*
 * Updates the call's credits and its bit in `sendable_slots`. A probing call holds no credits, so
 * that a dead server cannot tie up the credits that other sessions need.
 */
static void update_credits(struct call *call)
{
    struct fv_rpc_session *session = call->session;

    transfer_charge(call, call->is_probing ? 0 : call->sent - call->answered);
    if (call->sent < call->count && !call->is_probing)
        session->sendable_slots |= slot_bit(call);
    else
        session->sendable_slots &= ~slot_bit(call);
}

/* Sends request packets, or a PULL. Returns the size of the packets that it sent or asked for. */
static uint64_t emit(struct call *call, uint32_t first, uint32_t count, uint64_t now_ns)
{
    struct fv_rpc_session *session = call->session;
    struct rpc_header header = session_header(session, RPC_REQUEST, call->number, now_ns);
    bool is_request = !call->is_pulling && first < call->count;
    uint32_t size = is_request ? call->submission.request_size : call->response_size;
    uint32_t packet_bytes = session->packet_bytes;

    header.round = call->round;
    if (!is_request) {
        header.kind = RPC_PULL;
        header.index = first = call->is_pulling ? first : 0;
        header.size = count;
        core_send(session->core, &session->server, &header, (struct rpc_payload){0}, NULL);
    }
    for (uint32_t index = first; is_request && index < first + count; index++) {
        struct rpc_payload payload = {call->submission.request,
                                      rpc_payload_size(size, index, packet_bytes)};

        if (index)
            payload.bytes += (size_t)index * packet_bytes;
        header.code = call->submission.type;
        header.size = size;
        header.index = index;
        header.flags = index + 1 == first + count ? RPC_ASK : 0;
        core_send(session->core, &session->server, &header, payload, &call->last_send);
    }
    return count * sizeof(header) +
           min_u64(size - first * packet_bytes, (uint64_t)count * packet_bytes);
}

uint32_t transfer_send(struct call *call, uint32_t limit, uint64_t *bytes, uint64_t now_ns)
{
    struct fv_rpc_session *session = call->session;

    if (!call->furthest) {
        call->count = count_packets(call->submission.request_size, session->packet_bytes);
        list_append(&session->core->client.recent_calls, &call->link);
    }

    uint32_t left = call->count - call->sent, count = min_u64(left, limit);
    /* Wait for a full burst, which needs the fewest control packets. Credits are sure to return. */
    if (count < min_u64(left, RPC_BURST) && call->charged >= RPC_BURST &&
        !session->timely.is_slowed)
        return 0;
    if (call->sent == call->answered)
        call->moved_ns = now_ns;
    *bytes += emit(call, call->sent, count, now_ns);
    call->sent += count;
    call->furthest = max_u64(call->furthest, call->sent);
    update_credits(call);
    return count;
}

static void set_timer(struct call *call, uint64_t due_ns)
{
    struct heap *resends = &call->session->core->client.resends;

    list_remove(&call->link);
    heap_remove(resends, &call->resend);
    call->resend.key = due_ns;
    heap_insert(resends, &call->resend);
}

void transfer_on_timer(struct call *call, uint64_t now_ns)
{
    struct fv_rpc_session *session = call->session;
    struct rpc_core *core = session->core;
    bool is_running = !call->is_pulling && call->answered == call->count;

    /* Nothing is outstanding, so the call is waiting for its turn and cannot have timed out. */
    if (call->sent == call->answered && !is_running)
        call->moved_ns = now_ns;
    if (now_ns >= call->moved_ns + session_resend_wait_ns(session, call->tries)) {
        if (call->is_probing && call->tries >= TRIES_BEFORE_LOOKUP)
            core->owner->look_up(core, session);
        core->stats.timeouts += !is_running;
        call->tries += call->tries < UINT8_MAX;
        call->round++;
        call->is_probing = true;
        call->moved_ns = now_ns;
        emit(call, call->answered, 1, now_ns);
        update_credits(call);
        if (session->sendable_slots)
            client_schedule(session);
    }
    set_timer(call, call->moved_ns + session_resend_wait_ns(session, call->tries));
}

/* Records that the call's first `answered` packets are through, and goes back if there is a gap. */
static void note_progress(struct call *call, uint32_t answered, bool has_gap, uint8_t round,
                          uint64_t now_ns)
{
    struct fv_rpc_session *session = call->session;
    bool is_progress = answered > call->answered, is_current = round == call->round;

    if (is_progress) {
        call->answered = answered;
        call->sent = max_u64(call->sent, answered);
        call->moved_ns = now_ns;
    }
    if (unlikely(has_gap || call->is_probing) && is_current) {
        session->core->stats.gaps += !call->is_probing;
        if (has_gap)
            session_note_loss(session, now_ns);
        call->sent = call->answered;
        call->round++;
    }
    if (is_progress || is_current)
        call->is_probing = false;
    if (unlikely(call->tries) && is_progress) {
        call->tries = 0;
        set_timer(call, now_ns + session_resend_wait_ns(session, 0));
    }
    update_credits(call);
    if (session->sendable_slots)
        client_schedule(session);
}

/*
 * Prepares for the response, given its first packet. Returns 0, or the status that ends the call.
 */
static int begin_response(struct call *call, const struct rpc_packet *packet)
{
    static const int statuses[RPC_OUTCOMES] = {[RPC_BUSY] = -EAGAIN,
                                               [RPC_NO_HANDLER] = -ENOSYS,
                                               [RPC_NO_MEMORY] = -ENOMEM,
                                               [RPC_TOO_LARGE] = -EMSGSIZE};
    struct rpc_core *core = call->session->core;
    struct fv_rpc_submission *submission = &call->submission;
    uint32_t size = packet->header.size;

    call->is_pulling = true;
    call->response_size = size;
    call->count = count_packets(size, call->session->packet_bytes);
    call->sent = call->answered = 0;
    if (unlikely(packet->header.code))
        return statuses[packet->header.code];
    if (size > submission->response_capacity &&
        (submission->response || submission->response_capacity))
        return -EMSGSIZE;
    if (submission->response)
        return 0;
    /* Use the receive buffer in place: the callback runs before that buffer is reposted. */
    if (call->count == 1 && call->last_send <= core->io->completed)
        submission->response = (void *)packet->payload;
    else
        call->owns_response = (submission->response = pool_alloc(&core->pool, size));
    return submission->response ? 0 : -ENOMEM;
}

static bool is_possible_response(const struct call *call, const struct rpc_header *header)
{
    if (call->is_pulling)
        return header->size == call->response_size && !header->code;
    /* Only a refusal can arrive before the whole request has been sent. */
    return !header->index && header->code < RPC_OUTCOMES &&
           (header->code || call->furthest == call->count);
}

static void take_response(struct call *call, const struct rpc_packet *packet, uint64_t now_ns)
{
    const struct rpc_header *header = &packet->header;
    struct fv_rpc_session *session = call->session;
    struct rpc_core *core = session->core;
    int status;

    if (!core_check_part(core, packet, session->packet_bytes))
        return;
    if (unlikely(!is_possible_response(call, header))) {
        core->stats.malformed_packets++;
        return;
    }
    if (!call->is_pulling && (status = begin_response(call, packet))) {
        call_end(call, status);
        return;
    }
    if (unlikely(header->index != call->answered)) {
        bool is_early = header->index > call->answered;

        ++*(is_early ? &core->stats.early_packets : &core->stats.stale_packets);
        note_progress(call, call->answered, is_early, header->round, now_ns);
        return;
    }
    if (call->submission.response != packet->payload)
        core_place_part(call->submission.response, packet, session->packet_bytes);
    if (header->index + 1 == call->count)
        call_end(call, 0);
    else
        note_progress(call, header->index + 1, false, header->round, now_ns);
}

void transfer_take(struct fv_rpc_session *session, const struct rpc_packet *packet, uint64_t now_ns)
{
    const struct rpc_header *header = &packet->header;
    struct call *call = session->slots[header->call % RPC_SLOTS];
    struct fv_rpc_stats *stats = &session->core->stats;

    session_note_answer(session, header->stamp, now_ns);
    if (unlikely(!call || call->number != header->call || !call->furthest ||
                 (header->kind == RPC_CREDIT && call->is_pulling)))
        stats->stale_packets++;
    else if (header->kind == RPC_RESPONSE)
        take_response(call, packet, now_ns);
    else if (header->index > call->furthest)
        stats->malformed_packets++;
    else
        note_progress(call, header->index, header->flags & RPC_GAP, header->round, now_ns);
}
