#include "host/nic/transport/slow_path.h"

#include "host/nic/transport/cross_channel.h"
#include "host/nic/transport/timing_model.h"
#include "host/nic/verbs/mw.h"

static bool is_modelled(const struct qp *qp)
{
    return port_model_is_on(&qp->context->tenant->port->model);
}

static void set_rate(struct qp *qp, uint32_t path_rate_mbps)
{
    uint64_t own_bps = qp->attributes.rate_limit * UINT64_C(1000);
    uint64_t path_bps = path_rate_mbps * UINT64_C(1000000);

    bucket_set_rate(&qp->requester.bucket, stricter(own_bps, path_bps),
                    qp->context->engine->now_ns);
}

void slow_path_update(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    bool needed_slow_path = qp->needs_slow_path;

    set_rate(qp, qp->path_rate_mbps);
    qp->needs_slow_path = qp->type != IBV_QPT_RC || qp->wire || qp->is_managed ||
                          qp->drain != DRAIN_NONE || requester->bucket.rate_bps ||
                          qp->acl.denied_out || is_modelled(qp) ||
                          faults_affect_requests(&qp->context->tenant->faults);
    requester->is_fast_path &= !qp->needs_slow_path;
    if (qp->state == IBV_QPS_RTS && (needed_slow_path || qp->needs_slow_path))
        job_wake(&qp->job);
}

static void check_drained(struct qp *qp)
{
    if (qp->drain != DRAIN_UNDER_WAY || qp->requester.completed != qp->requester.executed)
        return;
    qp->drain = DRAIN_DONE;
    if (qp->attributes.en_sqd_async_notify)
        qp_raise_event(qp, IBV_EVENT_SQ_DRAINED);
}

__attribute__((noinline)) bool slow_path_may_begin(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct engine *engine = qp->context->engine;

    if (qp->drain != DRAIN_NONE) {
        dma_queue_drop_fetches(&requester->dma);
        check_drained(qp);
        timing_model_note_idle(qp);
        return false;
    }
    if (requester->bucket.ready_ns > engine->now_ns) {
        dma_queue_drop_fetches(&requester->dma);
        timer_set(&engine->timers, &requester->pause_timer, requester->bucket.ready_ns);
        return false;
    }
    if (qp->is_managed && !counter_before(requester->executed, requester->enabled)) {
        timing_model_note_idle(qp);
        return false;
    }
    return !is_modelled(qp) || timing_model_may_begin(qp);
}

static enum ibv_wc_status load_trailer(struct qp *qp, const struct send_wqe *shared)
{
    struct send_work *work = &qp->requester.work;
    const struct ring *ring = &qp->memory.send;

    switch (work->operation->kind) {
    case OPERATION_TRANSFER:
        if (qp->type != IBV_QPT_UD)
            return IBV_WC_SUCCESS;
        copy_once(&work->route, send_wqe_trailer(ring, shared, struct route), sizeof(work->route));
        set_rate(qp, work->route.rate_mbps);
        return IBV_WC_SUCCESS;
    case OPERATION_ATOMIC:
        copy_once(&work->operands, send_wqe_trailer(ring, shared, struct operands),
                  sizeof(work->operands));
        return work->inline_data || work->wqe.count > 1 ? IBV_WC_LOC_QP_OP_ERR
               : work->size != sizeof(uint64_t)         ? IBV_WC_LOC_LEN_ERR
                                                        : IBV_WC_SUCCESS;
    case OPERATION_ATOMIC_WRITE:
        if (!work->inline_data || work->size != sizeof(uint64_t))
            return IBV_WC_LOC_QP_OP_ERR;
        copy_once(&work->operands.swap, work->inline_data, sizeof(uint64_t));
        return IBV_WC_SUCCESS;
    case OPERATION_FLUSH:
        copy_once(&work->flush, send_wqe_trailer(ring, shared, struct flush_scope),
                  sizeof(work->flush));
        break;
    case OPERATION_BIND:
        copy_once(&work->binding, send_wqe_trailer(ring, shared, struct binding),
                  sizeof(work->binding));
        break;
    }
    return work->wqe.count ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_SUCCESS;
}

static void load_srq_number(struct qp *qp, const struct send_wqe *shared)
{
    uint32_t *number = &qp->requester.message.srq_number;

    copy_once(number, &send_wqe_trailer(&qp->memory.send, shared, struct xrc_trailer)->srq_number,
              sizeof(*number));
    *number &= QPN_MASK;
}

/* Sets the current request's injected delay, and returns its injected status. */
static enum ibv_wc_status apply_injected_faults(struct qp *qp)
{
    struct faults *faults = &qp->context->tenant->faults;

    if (likely(!faults_affect_requests(faults)))
        return IBV_WC_SUCCESS;
    qp->requester.delayed_ns = qp->context->engine->now_ns + fault_rule_count(&faults->delay);
    return fault_rule_count(&faults->complete);
}

static bool is_delayed(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct engine *engine = qp->context->engine;

    /* Only the newest request is delayed, and not earlier requests that are being retransmitted. */
    if (requester->delayed_ns <= engine->now_ns ||
        (requester->awaits_acks && requester->executed + 1 != requester->started))
        return false;
    dma_queue_drop_fetches(&requester->dma);
    timer_set(&engine->timers, &requester->pause_timer, requester->delayed_ns);
    return true;
}

__attribute__((noinline)) enum ibv_wc_status slow_path_prepare(struct qp *qp,
                                                               const struct send_wqe *shared)
{
    struct requester *requester = &qp->requester;
    const struct send_work *work = &requester->work;

    if (work->operation->kind != OPERATION_CROSS_CHANNEL &&
        !opcodes_include(device_opcodes(qp->type), work->wqe.opcode))
        return IBV_WC_LOC_QP_OP_ERR;
    if (unlikely(qp->acl.denied_out) && qp->acl.denied_out & net_operation_of(work->wqe.opcode))
        return IBV_WC_REM_ACCESS_ERR;
    requester->is_gathered = requester->atomic.is_applied = requester->is_lost =
        requester->has_action = false;

    if (qp->type == IBV_QPT_XRC_SEND)
        load_srq_number(qp, shared);

    enum ibv_wc_status status = load_trailer(qp, shared);
    if (!status && qp->transport->prepare && !operation_is_local(work->operation))
        status = qp->transport->prepare(qp);
    if (status || requester_is_rewound(requester))
        return status;
    if (is_modelled(qp))
        timing_model_charge(qp);
    if (!requester->injected_status && work->operation->kind != OPERATION_CROSS_CHANNEL)
        requester->injected_status = apply_injected_faults(qp);
    if (!requester->injected_status)
        bucket_take(&requester->bucket, work->size, qp->context->engine->now_ns);
    return requester->injected_status;
}

static enum verdict invalidate(struct qp *qp)
{
    struct mr *mw = mw_find_to_invalidate(qp, qp->requester.work.wqe.immediate, false);

    if (!mw)
        return VERDICT_LOCAL_OPERATION;
    mw_invalidate(mw);
    return VERDICT_DONE;
}

__attribute__((noinline)) enum verdict slow_path_execute(struct qp *qp, struct qp *peer,
                                                         uint32_t *size)
{
    const struct requester *requester = &qp->requester;
    const struct send_work *work = &requester->work;
    enum operation_kind kind = work->operation->kind;

    /* A rewind passes over local operations that have already had their effect. */
    if (operation_is_local(work->operation) && requester->awaits_acks &&
        counter_before(requester->executed, requester->sent))
        return VERDICT_DONE;
    if (kind == OPERATION_CROSS_CHANNEL)
        return cross_channel_execute(qp);
    if (is_delayed(qp))
        return VERDICT_BLOCKED;
    if (!operation_is_local(work->operation))
        return qp->transport->send(qp, peer, size);

    /* A bind or an invalidation acts as if it were fenced. */
    if (requester->completed != requester->executed)
        return VERDICT_BLOCKED;
    if (kind == OPERATION_INVALIDATE)
        return invalidate(qp);
    return mw_bind(qp, &work->wqe, &work->binding) ? VERDICT_DONE : VERDICT_BAD_BIND;
}
