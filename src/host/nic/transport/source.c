#include "host/nic/transport/source.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/lookahead.h"

/* How many requests past the current one may have their staged source fetched. */
#define READ_AHEAD_REQUESTS 64

/*
 * Starts fetching the unmapped parts of one request's source. Returns whether it reached the
 * request's end.
 */
static bool fetch_request(struct qp *qp, struct qp *peer, const struct send_work *work)
{
    struct requester *requester = &qp->requester;
    struct read_ahead *ahead = &requester->ahead;
    struct message message = {.srq_number = requester->message.srq_number};

    send_work_describe(work, &message);
    while (!work->inline_data && ahead->offset < work->size) {
        struct span span = {.size = work->size - ahead->offset};

        if (operation_is_read(work->operation)
                ? !peer || !responder_peek_read(peer, &message, ahead->offset, &span)
                : !mr_lookup_resolve_list(&requester->lookup, work->sges, ahead->offset, 0, &span))
            return false;
        span.size = dma_fetch_if_staged(&requester->dma, &span, ahead->index);
        if (!span.size)
            return false;
        ahead->offset += span.size;
    }
    return true;
}

/*
 * Starts the fetches of later requests, so that the tenant copies while the engine works. Stops at
 * a fence, at any request other than a transfer or an empty WAIT, and at a change between READs and
 * other transfers, because a READ must see what was written before it. A rate-limited or modelled
 * QP would hold bounce blocks for long, so it fetches only for its current request. So does a
 * READ on XRC, because the next READ's key may belong to another SRQ.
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
    if (qp->type == IBV_QPT_XRC_SEND && operation_is_read(current->operation))
        return;
    while (ahead->index - requester->executed <= READ_AHEAD_REQUESTS &&
           !requester->bucket.rate_bps && !port_model_is_on(&qp->context->tenant->port->model)) {
        qp->context->engine->turn.work += WORK_PER_REQUEST;
        if (!ring_peek(&qp->memory.send, ahead->index) ||
            send_work_load(&later, &qp->memory, ahead->index, &qp->attributes.cap) !=
                IBV_WC_SUCCESS ||
            (later.wqe.flags & IBV_SEND_FENCE) ||
            (later.operation->kind != OPERATION_TRANSFER &&
             (later.wqe.opcode != WR_WAIT || later.wqe.rkey != WAIT_FOR_NOTHING)) ||
            (later.size &&
             operation_is_read(later.operation) != operation_is_read(current->operation)) ||
            !fetch_request(qp, peer, &later))
            return;
        *ahead = (struct read_ahead){.index = ahead->index + 1};
    }
}

const uint8_t *source_read_staged(struct qp *qp, struct qp *peer, uint32_t offset,
                                  struct span *from)
{
    struct requester *requester = &qp->requester;

    if (!dma_is_fetching(&requester->dma, from, requester->executed)) {
        dma_queue_drop_fetches(&requester->dma);
        requester->ahead = (struct read_ahead){.index = requester->executed, .offset = offset};
    }
    read_ahead(qp, peer);
    return dma_await(&requester->dma, from, requester->executed);
}

enum verdict source_find(struct qp *qp, struct fragment *fragment, bool may_pull, bool *is_staged)
{
    struct requester *requester = &qp->requester;
    const struct send_work *work = &requester->work;
    struct span from = {.size = fragment->size};

    if (work->inline_data) {
        fragment->data = work->inline_data + fragment->offset;
    } else if (from.size) {
        if (unlikely(!mr_lookup_resolve_list(&requester->lookup, work->sges, fragment->offset, 0,
                                             &from)))
            return VERDICT_LOCAL_PROTECTION;
        if (unlikely(!from.direct) && may_pull &&
            dma_can_pull(&requester->dma, &from, work->size)) {
            fragment->source = from;
            fragment->size = from.size;
            return VERDICT_DONE;
        }
        *is_staged = !from.direct;
        fragment->data =
            *is_staged ? source_read_staged(qp, NULL, fragment->offset, &from) : from.direct;
        if (!fragment->data)
            return VERDICT_BLOCKED;
        fragment->size = from.size;
    }
    return VERDICT_DONE;
}

enum verdict source_copy(struct qp *qp, uint32_t offset, uint8_t *to, uint32_t *size)
{
    struct fragment fragment = {.offset = offset, .size = *size};
    bool is_staged = false;
    enum verdict verdict = source_find(qp, &fragment, false, &is_staged);

    if (verdict != VERDICT_DONE || !fragment.data)
        return verdict;

    const uint8_t *next = lookahead_next_source(qp, fragment.size);
    if (next)
        copy_and_prefetch(to, fragment.data, fragment.size, next, false);
    else
        copy_bytes(to, fragment.data, fragment.size);
    if (is_staged)
        dma_use_fetched(&qp->requester.dma, fragment.size);
    *size = fragment.size;
    return VERDICT_DONE;
}
