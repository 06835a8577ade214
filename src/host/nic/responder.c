#include "host/nic/responder.h"

#include "host/nic/qp.h"

void responder_init(struct qp *qp)
{
    qp->responder = (struct responder){0};
    reach_init(&qp->responder.reach, qp->pd);
}

static void complete_receive(struct qp *qp, struct cqe *completion, bool solicited)
{
    struct responder *responder = &qp->responder;

    completion->wr_id = responder->wr_id;
    completion->wqe_index = responder->consumed++;
    responder->has_receive = false;
    __builtin_prefetch(ring_entry(&qp->memory.receive, responder->consumed));
    qp_complete(qp, qp->receive_cq, completion, solicited);
    context_rouse(qp->context, NAP_UNTIL_WORK);
}

static void fail_receive(struct qp *qp, enum ibv_wc_status status)
{
    complete_receive(qp, &(struct cqe){.opcode = IBV_WC_RECV, .status = status}, false);
}

/* A receive with too many SGEs can only be a scribble, and is taken as one with none. */
static bool load_receive(struct qp *qp)
{
    struct responder *responder = &qp->responder;
    struct recv_wqe wqe;

    if (responder->has_receive)
        return true;

    const struct recv_wqe *shared = ring_peek(&qp->memory.receive, responder->consumed);
    if (!shared)
        return false;
    copy_once(&wqe, shared, sizeof(wqe));
    responder->wr_id = wqe.wr_id;
    responder->capacity = sges_load(responder->sges, (const struct ibv_sge *)(shared + 1),
                                    wqe.count <= qp->attributes.cap.max_recv_sge ? wqe.count : 0);
    responder->has_receive = true;
    return true;
}

bool responder_flush_one(struct qp *qp)
{
    if (!load_receive(qp))
        return false;
    fail_receive(qp, IBV_WC_WR_FLUSH_ERR);
    return true;
}

enum verdict responder_refuse(struct qp *qp, enum verdict verdict)
{
    qp_raise(qp, verdict == VERDICT_REMOTE_ACCESS     ? IBV_EVENT_QP_ACCESS_ERR
                 : verdict == VERDICT_INVALID_REQUEST ? IBV_EVENT_QP_REQ_ERR
                                                      : IBV_EVENT_QP_FATAL);
    qp_fail(qp);
    return verdict;
}

/* The error is the receive's own, so its completion tells of it and no event is due. */
static enum verdict refuse_with_receive(struct qp *qp, enum ibv_wc_status status,
                                        enum verdict verdict)
{
    qp_fail(qp);
    fail_receive(qp, status);
    return verdict;
}

static bool allows(const struct qp *qp, const struct operation *operation)
{
    return !(operation->remote_access & ~qp->attributes.qp_access_flags);
}

/* The checks that come before any key, in the specification's order. */
static enum verdict admit(struct qp *qp, const struct message *message, uint32_t offset)
{
    struct responder *responder = &qp->responder;

    if (unlikely(qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_RTR))
        return VERDICT_NO_ANSWER;
    if (unlikely(message->psn != responder->expected_psn ||
                 (offset && offset != responder->offset)))
        return VERDICT_NO_ANSWER;
    if (unlikely(!allows(qp, message->operation)))
        return responder_refuse(qp, VERDICT_INVALID_REQUEST);
    if (message->operation->takes_receive && !load_receive(qp))
        return VERDICT_NOT_READY;
    return VERDICT_DONE;
}

static enum verdict find_destination(struct qp *qp, const struct message *message, uint32_t offset,
                                     struct span *span)
{
    struct responder *responder = &qp->responder;

    if (message->operation->remote_access) {
        if (unlikely(!reach_resolve(&qp->responder.reach, &message->remote, offset,
                                    IBV_ACCESS_REMOTE_WRITE, span)))
            return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
        return VERDICT_DONE;
    }
    if (unlikely(message->remote.length > responder->capacity))
        return refuse_with_receive(qp, IBV_WC_LOC_LEN_ERR, VERDICT_INVALID_REQUEST);
    if (unlikely(!reach_resolve_list(&responder->reach, responder->sges, offset,
                                     IBV_ACCESS_LOCAL_WRITE, span)))
        return refuse_with_receive(qp, IBV_WC_LOC_PROT_ERR, VERDICT_REMOTE_OPERATION);
    return VERDICT_DONE;
}

static void finish(struct qp *qp, const struct message *message)
{
    const struct operation *operation = message->operation;
    struct responder *responder = &qp->responder;

    responder->expected_psn = message->next_psn;
    if (operation->takes_receive) {
        struct cqe completion = {
            .opcode = operation->receive_completion,
            .size = message->remote.length,
            .source_qpn = qp->attributes.dest_qp_num,
            .flags = operation->has_immediate ? IBV_WC_WITH_IMM : 0,
            .immediate = operation->has_immediate ? message->immediate : 0,
        };

        complete_receive(qp, &completion, message->solicited);
    } else if (!operation_is_read(operation)) {
        atomic_store_explicit(&qp->memory.page->writes_landed, ++responder->writes_landed,
                              memory_order_release);
        context_rouse(qp->context, NAP_UNTIL_WRITE);
    }
}

void responder_advance(struct qp *qp, const struct message *message, uint32_t offset, uint32_t size)
{
    qp->context->tenant->counters.target_bytes += size;
    qp->responder.offset = offset + size;
    if (offset + size == message->remote.length)
        finish(qp, message);
}

enum verdict responder_place(struct qp *qp, const struct message *message,
                             struct fragment *fragment)
{
    enum verdict verdict = admit(qp, message, fragment->offset);

    if (verdict != VERDICT_DONE)
        return verdict;
    /* A request for no bytes needs no key. */
    if (fragment->size) {
        struct span span = {.size = fragment->size};

        verdict = find_destination(qp, message, fragment->offset, &span);
        if (verdict != VERDICT_DONE)
            return verdict;

        struct write_label label = {
            .tag = fragment->tag,
            .qp_handle = qp->handle,
            .ends_write = message->operation->remote_access &&
                          fragment->offset + span.size == message->remote.length,
        };
        fragment->size = stream_write(fragment->stream, &span, fragment->data, &label);
        if (!fragment->size)
            return VERDICT_BLOCKED;
    }
    responder_advance(qp, message, fragment->offset, fragment->size);
    return VERDICT_DONE;
}

bool responder_would_locate(struct qp *qp, const struct message *message, uint32_t offset,
                            struct span *span)
{
    return allows(qp, message->operation) && reach_resolve(&qp->responder.reach, &message->remote,
                                                           offset, IBV_ACCESS_REMOTE_READ, span);
}

enum verdict responder_locate(struct qp *qp, const struct message *message, uint32_t offset,
                              struct span *span)
{
    enum verdict verdict = admit(qp, message, offset);

    if (verdict == VERDICT_DONE && span->size && !responder_would_locate(qp, message, offset, span))
        return responder_refuse(qp, VERDICT_REMOTE_ACCESS);
    return verdict;
}

void responder_end_train(struct qp *qp, const struct message *message, uint64_t size)
{
    qp->context->tenant->counters.target_bytes += size;
    finish(qp, message);
}
