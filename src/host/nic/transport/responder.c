#include "host/nic/transport/responder.h"

#include "host/nic/engine/tenant_poller.h"
#include "host/nic/memory/dma.h"
#include "host/nic/transport/xrc_select.h"
#include "host/nic/verbs/mw.h"

/*
 * Each SGE may be unmapped at both ends and mapped in between, and a span is at most one bounce
 * block.
 */
#define MOST_DATAGRAM_SPANS (3 * LIMIT_SGES + 2)

static_assert(MOST_DATAGRAM_SPANS <= POOL_BLOCKS, "an idle bounce buffer takes any datagram");

void responder_init(struct qp *qp)
{
    qp->responder = (struct responder){.context = qp->context, .handle = qp->handle};
    mr_lookup_init(&qp->responder.lookup, qp->pd, qp->number);
    if (qp->xrc)
        xrc_deselect(qp);
}

/* The lookup for a request's rkey. On XRC, the key must be in the PD of the request's SRQ. */
static struct mr_lookup *remote_lookup(struct qp *qp)
{
    return unlikely(qp->xrc) ? &qp->srq->lookup : &qp->responder.lookup;
}

static void complete_receive(struct qp *qp, struct cqe *completion, bool solicited)
{
    struct responder *responder = &qp->responder;

    completion->wr_id = responder->wr_id;
    completion->qp_handle = responder->handle;
    if (unlikely(qp->xrc))
        completion->qp_number = qp->number;
    else
        completion->wqe_index = responder->consumed++;
    responder->has_receive = false;
    __builtin_prefetch(ring_entry(&qp->memory.receive, responder->consumed));
    qp_complete(qp, qp->receive_cq, completion, solicited);
    tenant_poller_wake(qp->context->engine, responder->context->page, WAKE_ON_WORK);
}

static void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
    complete_receive(qp, &(struct cqe){.opcode = IBV_WC_RECV, .status = status}, false);
}

/*
 * The library never posts too many SGEs, so such a WQE is corrupt. It is treated as having no SGE.
 */
static bool copy_receive(struct responder *responder, const struct recv_wqe *shared,
                         uint32_t max_sges)
{
    struct recv_wqe wqe;

    if (!shared)
        return false;
    copy_once(&wqe, shared, sizeof(wqe));
    responder->wr_id = wqe.wr_id;
    responder->capacity = mr_lookup_load_sges(responder->sges, (const struct ibv_sge *)(shared + 1),
                                              wqe.count <= max_sges ? wqe.count : 0);
    responder->has_receive = true;
    return true;
}

static bool load_receive(struct qp *qp)
{
    struct responder *responder = &qp->responder;
    struct srq *srq = qp->srq;

    if (responder->has_receive)
        return true;
    if (!srq)
        return copy_receive(responder, ring_peek(&qp->memory.receive, responder->consumed),
                            qp->attributes.cap.max_recv_sge);
    if (!copy_receive(responder, ring_peek(&srq->memory.ring, srq->taken), srq->max_sges))
        return false;
    srq_note_taken(srq);
    return true;
}

static bool resolve_receive(struct qp *qp, uint32_t offset, struct span *span)
{
    return mr_lookup_resolve_list(qp->srq ? &qp->srq->lookup : &qp->responder.lookup,
                                  qp->responder.sges, offset, IBV_ACCESS_LOCAL_WRITE, span);
}

bool responder_flush_one(struct qp *qp)
{
    struct responder *responder = &qp->responder;

    /* The WQEs that remain in an SRQ are left for the SRQ's other QPs. */
    if (qp->srq ? responder->has_receive : load_receive(qp)) {
        fail_receive(qp, IBV_WC_WR_FLUSH_ERR);
        return true;
    }
    if (qp->srq && !qp->xrc && !responder->has_raised_last_wqe) {
        responder->has_raised_last_wqe = true;
        qp_raise_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    return false;
}

enum verdict responder_refuse(struct qp *qp, enum verdict verdict)
{
    if (!qp_is_reliable(qp))
        return verdict;
    qp_raise_event(qp, verdict == VERDICT_REMOTE_ACCESS     ? IBV_EVENT_QP_ACCESS_ERR
                       : verdict == VERDICT_INVALID_REQUEST ? IBV_EVENT_QP_REQ_ERR
                                                            : IBV_EVENT_QP_FATAL);
    qp_fail(qp);
    return verdict;
}

/* The receive's completion reports the error, so no asynchronous event is raised. */
static enum verdict refuse_with_receive(struct qp *qp, enum ibv_wc_status status,
                                        enum verdict verdict)
{
    qp_fail(qp);
    fail_receive(qp, status);
    return verdict;
}

/* Refuses the key of a request that has taken a receive. UC keeps the receive for later use. */
static enum verdict refuse_key(struct qp *qp, enum ibv_wc_status status)
{
    return qp_is_reliable(qp) ? refuse_with_receive(qp, status, VERDICT_REMOTE_ACCESS)
                              : VERDICT_REMOTE_ACCESS;
}

static bool allows(const struct qp *qp, const struct operation *operation)
{
    return !(operation->remote_access & ~qp->attributes.qp_access_flags);
}

static bool invalidates(const struct operation *operation)
{
    return operation->receive_flags == IBV_WC_WITH_INV;
}

static void raise_comm_est(struct qp *qp)
{
    if (!qp->responder.has_raised_comm_est)
        qp_raise_event(qp, IBV_EVENT_COMM_EST);
    qp->responder.has_raised_comm_est = true;
}

/* The checks that come before any key, in the specification's order. */
static enum verdict check_request(struct qp *qp, const struct message *message, uint32_t offset)
{
    struct responder *responder = &qp->responder;

    if (unlikely(qp->state != IBV_QPS_RTS)) {
        if (qp->state != IBV_QPS_RTR)
            return VERDICT_NO_RESPONSE;
        raise_comm_est(qp);
    }
    if (unlikely(message->psn != responder->expected_psn)) {
        /* UC expects losses, and resynchronizes at the start of any message. */
        if (qp_is_reliable(qp) || offset)
            return VERDICT_NO_RESPONSE;
        responder->expected_psn = message->psn;
    }
    if (unlikely(offset && offset != responder->offset))
        return VERDICT_NO_RESPONSE;
    if (unlikely(!allows(qp, message->operation)) ||
        (unlikely(qp->xrc) && !xrc_select(qp, message->srq_number, offset)))
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    if (!message->operation->takes_receive)
        return VERDICT_DONE;
    if (!load_receive(qp))
        return VERDICT_RNR;
    if (unlikely(invalidates(message->operation)) &&
        !mw_find_to_invalidate(qp, message->immediate, true))
        return refuse_key(qp, IBV_WC_MW_BIND_ERR);
    return VERDICT_DONE;
}

/*
 * Only a WRITE's last packet carries the immediate. An adapter that refuses the key in an earlier
 * packet has therefore taken no receive yet.
 */
static enum verdict refuse_write(struct qp *qp, const struct message *message)
{
    if (message->operation->takes_receive &&
        message->remote.length <= mtu_bytes(qp->attributes.path_mtu))
        return refuse_key(qp, IBV_WC_LOC_ACCESS_ERR);
    return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
}

static enum verdict find_destination(struct qp *qp, const struct message *message, uint32_t offset,
                                     struct span *span)
{
    struct responder *responder = &qp->responder;

    if (message->operation->remote_access) {
        if (unlikely(!mr_lookup_resolve(remote_lookup(qp), &message->remote, offset,
                                        IBV_ACCESS_REMOTE_WRITE, span)))
            return refuse_write(qp, message);
        return VERDICT_DONE;
    }
    if (unlikely(message->remote.length > responder->capacity))
        return refuse_with_receive(qp, IBV_WC_LOC_LEN_ERR, VERDICT_INVALID_REQUEST);
    if (unlikely(!resolve_receive(qp, offset, span)))
        return refuse_with_receive(qp, IBV_WC_LOC_PROT_ERR, VERDICT_REMOTE_OPERATION);
    return VERDICT_DONE;
}

static struct cqe describe_receive(const struct message *message, uint32_t source_qpn)
{
    const struct operation *operation = message->operation;

    return (struct cqe){
        .opcode = operation->receive_completion,
        .size = message->remote.length,
        .source_qpn = source_qpn,
        .flags = operation->receive_flags,
        .immediate = operation->receive_flags ? message->immediate : 0,
    };
}

/*
 * The program may have freed the window since the key was checked, and then there is nothing to do.
 */
static void invalidate(const struct qp *qp, uint32_t key)
{
    struct mr *mw = mw_find_to_invalidate(qp, key, true);

    if (mw)
        mw_invalidate(mw);
}

static void finish(struct qp *qp, const struct message *message)
{
    const struct operation *operation = message->operation;
    struct responder *responder = &qp->responder;

    responder->expected_psn = message->next_psn;
    if (operation->takes_receive) {
        struct cqe completion = describe_receive(message, qp->attributes.dest_qp_num);

        if (unlikely(invalidates(operation)))
            invalidate(qp, message->immediate);
        complete_receive(qp, &completion, message->solicited);
    } else if (!operation_is_read(operation) && operation->kind != OPERATION_FLUSH) {
        atomic_store_explicit(&qp->memory.page->writes_landed, ++responder->writes_landed,
                              memory_order_release);
        tenant_poller_wake(qp->context->engine, responder->context->page, WAKE_ON_WRITE);
    }
}

void responder_advance(struct qp *qp, const struct message *message, uint32_t offset, uint32_t size)
{
    qp->responder.context->tenant->counters.target_bytes += size;
    qp->responder.offset = offset + size;
    if (offset + size == message->remote.length)
        finish(qp, message);
}

/*
 * Each context executes its own staged writes in order, but two contexts may share memory. So on
 * XRC a message waits for the writes that went to another SRQ's context.
 */
static bool follows_writes_elsewhere(const struct qp *qp, const struct dma_queue *dma)
{
    return !list_is_empty(&dma->writes) &&
           list_first(&dma->writes, struct bounce_record, link)->staging !=
               &qp->responder.context->memory.staging;
}

enum verdict responder_place(struct qp *qp, const struct message *message,
                             struct fragment *fragment)
{
    enum verdict verdict = check_request(qp, message, fragment->offset);

    if (verdict != VERDICT_DONE)
        return verdict;
    if (unlikely(qp->xrc) && follows_writes_elsewhere(qp, fragment->dma))
        return VERDICT_BLOCKED;
    /* A request of zero length needs no valid key. */
    if (fragment->size) {
        struct span span = {.size = fragment->size};

        verdict = find_destination(qp, message, fragment->offset, &span);
        if (verdict != VERDICT_DONE)
            return verdict;

        struct dma_write_info info = {
            .tag = fragment->tag,
            .qp_handle = qp->responder.handle,
            .ends_write = message->operation->remote_access &&
                          fragment->offset + span.size == message->remote.length,
            .is_polled_for =
                !span.direct && message->operation->takes_receive &&
                !atomic_load_explicit(&qp->receive_cq->memory.page->armed, memory_order_relaxed),
        };
        fragment->size = likely(fragment->data)
                             ? dma_write(fragment->dma, &span, fragment->data, &info)
                             : dma_pull(fragment->dma, &span, &fragment->source, &info);
        if (!fragment->size)
            return VERDICT_BLOCKED;
    }
    responder_advance(qp, message, fragment->offset, fragment->size);
    return VERDICT_DONE;
}

/*
 * Finds the spans of the first `size` bytes of the receive, and adds the unmapped spans to
 * `*staged`. Returns the number of spans, or 0 if a key is bad.
 */
static uint32_t resolve_receive_spans(struct qp *qp, uint32_t size, struct span *spans,
                                      uint32_t *staged)
{
    uint32_t count = 0;

    for (uint32_t offset = 0; offset < size; offset += spans[count++].size) {
        if (count == MOST_DATAGRAM_SPANS)
            return 0;
        spans[count] = (struct span){.size = min_u64(size - offset, BOUNCE_BLOCK_SIZE)};
        if (!resolve_receive(qp, offset, &spans[count]))
            return 0;
        *staged += !spans[count].direct;
    }
    return count;
}

enum verdict responder_receive_datagram(struct qp *qp, const struct message *message,
                                        const struct ud_header *header)
{
    struct context *context = qp->context;
    struct cqe completion = describe_receive(message, header->source_qpn);
    struct span spans[MOST_DATAGRAM_SPANS];
    uint32_t staged = 0;

    if (qp->type != IBV_QPT_UD || !qp_is_ready(qp) || header->qkey != qp->attributes.qkey)
        return VERDICT_NO_RESPONSE;
    if (!load_receive(qp))
        return VERDICT_RNR;
    completion.size += GRH_BYTES;
    completion.flags |= IBV_WC_GRH;
    completion.packet_type = header->bytes[0] ? PACKET_UDP_IPV6 : PACKET_UDP_IPV4;
    /* Any peer can send an oversized datagram, so that fails only the receive and not the QP. */
    if (completion.size > qp->responder.capacity) {
        fail_receive(qp, IBV_WC_LOC_LEN_ERR);
        return VERDICT_INVALID_REQUEST;
    }

    uint32_t count = resolve_receive_spans(qp, completion.size, spans, &staged);
    if (!count)
        return refuse_with_receive(qp, IBV_WC_LOC_PROT_ERR, VERDICT_REMOTE_OPERATION);
    if (staged && !staging_has_room(&context->memory.staging, staged))
        return staging_has_timed_out(&context->memory.staging) ? VERDICT_NO_RESPONSE
                                                               : VERDICT_NO_BUFFER;

    const uint8_t *bytes = header->bytes;
    for (uint32_t i = 0; i < count; bytes += spans[i++].size) {
        if (spans[i].direct)
            copy_bytes(spans[i].direct, bytes, spans[i].size);
        else
            staging_post_write(&spans[i], bytes, qp->handle);
    }
    context->tenant->counters.target_bytes += message->remote.length;
    complete_receive(qp, &completion, message->solicited);
    return VERDICT_DONE;
}

static bool flush_is_allowed(struct qp *qp, const struct message *message,
                             const struct flush_scope *scope)
{
    const struct pd *pd = remote_lookup(qp)->pd;
    struct ibv_sge range = {message->remote.addr, scope->size, message->remote.lkey};

    if (scope->selectivity == FLUSH_WHOLE_REGION) {
        const struct mr *region = mr_find(pd->space, range.lkey);

        range = (struct ibv_sge){region ? region->iova : 0, 0, range.lkey};
    }
    return mr_check(pd, &range, flush_scope_access(scope));
}

enum verdict responder_execute_flush(struct qp *qp, const struct message *message,
                                     const struct flush_scope *scope)
{
    enum verdict verdict = check_request(qp, message, 0);

    if (verdict != VERDICT_DONE)
        return verdict;
    if (!flush_scope_is_valid(scope))
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    if (!flush_is_allowed(qp, message, scope))
        return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
    finish(qp, message);
    return VERDICT_DONE;
}

enum verdict responder_locate_word(struct qp *qp, const struct message *message, struct span *word)
{
    enum verdict verdict = check_request(qp, message, 0);

    if (verdict != VERDICT_DONE)
        return verdict;
    if (message->remote.addr % sizeof(uint64_t))
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    *word = (struct span){.size = sizeof(uint64_t)};
    if (!mr_lookup_resolve(remote_lookup(qp), &message->remote, 0,
                           message->operation->remote_access, word))
        return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
    /* A region's iova may be aligned differently from its memory, so check the real address too. */
    if (word->size < sizeof(uint64_t) ||
        (word->direct ? (uintptr_t)word->direct : word->address) % sizeof(uint64_t))
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    return VERDICT_DONE;
}

bool responder_peek_read(struct qp *qp, const struct message *message, uint32_t offset,
                         struct span *span)
{
    struct mr_lookup *lookup = &qp->responder.lookup;

    /* A duplicate READ may name another SRQ than the message that the QP is receiving. */
    if (unlikely(qp->xrc)) {
        struct srq *srq = xrc_find_srq(qp, message->srq_number);

        if (!srq)
            return false;
        lookup = &srq->lookup;
    }
    return allows(qp, message->operation) &&
           mr_lookup_resolve(lookup, &message->remote, offset, IBV_ACCESS_REMOTE_READ, span);
}

enum verdict responder_locate_read(struct qp *qp, const struct message *message, uint32_t offset,
                                   struct span *span)
{
    enum verdict verdict = check_request(qp, message, offset);

    if (verdict == VERDICT_DONE && span->size && !responder_peek_read(qp, message, offset, span))
        return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
    return verdict;
}

void responder_end_burst(struct qp *qp, const struct message *message, uint64_t size)
{
    qp->context->tenant->counters.target_bytes += size;
    finish(qp, message);
}
