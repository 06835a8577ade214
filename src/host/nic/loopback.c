#include "host/nic/loopback.h"

#include "host/nic/qp.h"

/* How many requests past the current one may have their staged source fetched. */
#define READ_AHEAD_REQUESTS 64

bool loopback_links(const struct qp *qp, const struct qp *peer)
{
    return !qp->context->tenant->faults.port_is_down && !peer->context->tenant->faults.port_is_down;
}

struct qp *loopback_find_peer(struct qp *qp)
{
    struct engine *engine = qp->context->engine;
    struct requester *requester = &qp->requester;

    /* Only a call can make, connect or destroy a QP, or take a port down. */
    if (likely(requester->peer_epoch == engine->epoch))
        return requester->peer;

    struct qp *peer = qp->peer_is_local ? qp_find(engine, qp->attributes.dest_qp_num) : NULL;
    bool is_mutual = peer && peer->type == qp->type && peer->peer_is_local &&
                     peer->attributes.dest_qp_num == qp->number;
    requester->peer_epoch = engine->epoch;
    requester->peer = is_mutual && loopback_links(qp, peer) ? peer : NULL;
    return requester->peer;
}

/* Fetches the staged parts of one request's source. Returns whether it got to the end. */
static bool fetch_request(struct qp *qp, struct qp *peer, const struct send_work *work)
{
    struct requester *requester = &qp->requester;
    struct read_ahead *ahead = &requester->ahead;
    struct message message;

    send_work_describe(work, &message);
    while (!work->inline_data && ahead->offset < work->size) {
        struct span span = {.size = work->size - ahead->offset};

        if (operation_is_read(work->operation)
                ? !responder_would_locate(peer, &message, ahead->offset, &span)
                : !reach_resolve_list(&requester->reach, work->sges, ahead->offset, 0, &span))
            return false;
        if (!span.direct)
            span.size = stream_fetch(&requester->stream, &span, ahead->index,
                                     list_is_empty(&requester->stream.fetches));
        if (!span.size)
            return false;
        ahead->offset += span.size;
    }
    return true;
}

/*
 * Keeps the tenant's copies ahead of the engine. It stops at a fence, at all but transfers and
 * empty WAITs, and where the direction changes, since a READ must see what was written before it.
 * A QP with a rate limit would sit on the bounce buffer, so it fetches only what it needs now.
 */
static void read_ahead(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;
    struct read_ahead *ahead = &requester->ahead;
    const struct send_work *current = &requester->work;
    struct send_work later;

    if (ahead->index == requester->executed) {
        if (!fetch_request(qp, peer, current))
            return;
        *ahead = (struct read_ahead){.index = ahead->index + 1};
    }
    while (ahead->index - requester->executed <= READ_AHEAD_REQUESTS &&
           !requester->bucket.rate_bps) {
        const struct send_wqe *shared = ring_peek(&qp->memory.send, ahead->index);

        qp->context->engine->turn.work += WORK_PER_REQUEST;
        if (!shared || send_work_load(&later, shared, &qp->attributes.cap) != IBV_WC_SUCCESS ||
            (later.wqe.flags & IBV_SEND_FENCE) ||
            (later.operation->kind != KIND_TRANSFER &&
             (later.wqe.opcode != WR_WAIT || later.wqe.rkey != WAIT_FOR_NOTHING)) ||
            (later.size &&
             operation_is_read(later.operation) != operation_is_read(current->operation)) ||
            !fetch_request(qp, peer, &later))
            return;
        *ahead = (struct read_ahead){.index = ahead->index + 1};
    }
}

/* The bytes of a staged source, cutting `from->size` to fit; NULL if they are not here yet. */
static const uint8_t *read_staged(struct qp *qp, struct qp *peer, struct span *from)
{
    struct requester *requester = &qp->requester;

    if (!stream_is_fetching(&requester->stream, from, requester->executed)) {
        stream_drop_fetches(&requester->stream);
        requester->ahead =
            (struct read_ahead){.index = requester->executed, .offset = requester->offset};
    }
    read_ahead(qp, peer);
    if (stream_is_fetching(&requester->stream, from, requester->executed))
        return stream_fetched(&requester->stream, &from->size);
    /* Unless room is short, a session has just moved or dropped the region: look at it again. */
    if (!list_is_linked(&requester->stream.waiter_link))
        job_wake(&qp->job);
    return NULL;
}

/* Finds the next bytes to send, cutting `fragment->size` to fit. */
static enum verdict find_source(struct qp *qp, struct qp *peer, struct fragment *fragment,
                                bool *is_staged)
{
    struct requester *requester = &qp->requester;
    const struct send_work *work = &requester->work;
    struct span from = {.size = fragment->size};

    if (work->inline_data) {
        fragment->data = work->inline_data + fragment->offset;
    } else if (from.size) {
        if (unlikely(
                !reach_resolve_list(&requester->reach, work->sges, fragment->offset, 0, &from)))
            return VERDICT_LOCAL_PROTECTION;
        *is_staged = !from.direct;
        fragment->data = *is_staged ? read_staged(qp, peer, &from) : from.direct;
        if (!fragment->data)
            return VERDICT_BLOCKED;
        fragment->size = from.size;
    }
    return VERDICT_DONE;
}

enum verdict loopback_gather(struct qp *qp, uint8_t *to, uint32_t *size)
{
    struct fragment fragment = {.offset = qp->requester.offset, .size = *size};
    bool is_staged = false;
    enum verdict verdict = find_source(qp, NULL, &fragment, &is_staged);

    if (verdict != VERDICT_DONE || !fragment.data)
        return verdict;
    copy_bytes(to, fragment.data, fragment.size);
    if (is_staged)
        stream_use_fetched(&qp->requester.stream, fragment.size);
    *size = fragment.size;
    return VERDICT_DONE;
}

static enum verdict transfer_out(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct fragment fragment = {.offset = requester->offset,
                                .size = *size,
                                .stream = &requester->stream,
                                .tag = requester->executed};
    bool is_staged = false;
    enum verdict verdict = find_source(qp, peer, &fragment, &is_staged);

    if (unlikely(verdict != VERDICT_DONE))
        return verdict;
    if (unlikely(!peer))
        return VERDICT_NO_ANSWER;

    verdict = responder_place(peer, &requester->message, &fragment);
    /* An overrun of the peer's CQ can have stopped this very QP, and dropped its fetches. */
    if (verdict == VERDICT_DONE && is_staged && qp->state == IBV_QPS_RTS)
        stream_use_fetched(&requester->stream, fragment.size);
    *size = fragment.size;
    return verdict;
}

static enum verdict transfer_in(struct qp *qp, struct qp *peer, uint32_t *size)
{
    struct requester *requester = &qp->requester;
    struct span from = {.size = *size};

    if (unlikely(!peer))
        return VERDICT_NO_ANSWER;

    enum verdict verdict = responder_locate(peer, &requester->message, requester->offset, &from);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (from.size) {
        const uint8_t *data = from.direct ? from.direct : read_staged(qp, peer, &from);
        struct write_label label = {.tag = requester->executed, .qp_handle = qp->handle};
        struct span to = {.size = from.size};

        if (!data)
            return VERDICT_BLOCKED;
        if (unlikely(!reach_resolve_list(&requester->reach, requester->work.sges, requester->offset,
                                         IBV_ACCESS_LOCAL_WRITE, &to)))
            return VERDICT_LOCAL_PROTECTION;
        *size = stream_write(&requester->stream, &to, data, &label);
        if (!*size)
            return VERDICT_BLOCKED;
        if (!from.direct)
            stream_use_fetched(&requester->stream, *size);
    }
    responder_advance(peer, &requester->message, requester->offset, *size);
    return VERDICT_DONE;
}

enum verdict loopback_transfer(struct qp *qp, struct qp *peer, uint32_t *size)
{
    return operation_is_read(qp->requester.work.operation) ? transfer_in(qp, peer, size)
                                                           : transfer_out(qp, peer, size);
}
