#include "host/nic/verbs/qp.h"

#include "host/nic/verbs/xrc.h"
#include "params/marking.h"

void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
    qp->state = state;
    atomic_store_explicit(&qp->memory.page->state, state, memory_order_relaxed);
    if (state == IBV_QPS_RTS)
        return;
    doorbell_poller_unwatch(&qp->context->engine->poller, &qp->job);
    qp_set_watched(qp, false);
    /*
     * Pairs with the fence after a post: either the tenant sees the new state and rings the
     * doorbell, or the flush sees the WQE.
     */
    atomic_thread_fence(memory_order_seq_cst);
}

static void stop_requester(struct qp *qp)
{
    timer_cancel(&qp->context->engine->timers, &qp->requester.backoff_timer);
    timer_cancel(&qp->context->engine->timers, &qp->requester.pause_timer);
    timer_cancel(&qp->context->engine->timers, &qp->requester.model.timer);
    list_remove(&qp->requester.waiter.link);
    dma_queue_reset(&qp->requester.dma);
}

void qp_halt(struct qp *qp, enum ibv_qp_state state, bool is_closing)
{
    qp_set_state(qp, state);
    qp->drain = DRAIN_NONE;
    stop_requester(qp);
    packet_hook_forget(qp_hook(qp), qp);
    if (qp->transport->stop)
        qp->transport->stop(qp);
    if (qp->transport->send_final_ack && is_closing)
        qp->transport->send_final_ack(qp, true);
    job_cancel(&qp->job);
}

void qp_set_marking(struct qp *qp, uint8_t traffic_class, uint8_t service_level)
{
    struct job *doorbells = &qp->context->doorbell_job;

    qp->job.dscps = UINT64_C(1) << (traffic_class >> DSCP_SHIFT);
    qp->job.sls = 1U << service_level % SL_COUNT;
    /* One job serves all of a context's doorbells, so that job takes the best class of any QP. */
    doorbells->dscps |= qp->job.dscps;
    doorbells->sls |= qp->job.sls;
}

/*
 * If this were inlined at every place where the data path can fail, compiling would take minutes.
 */
__attribute__((noinline, cold)) void qp_fail(struct qp *qp)
{
    qp_halt(qp, IBV_QPS_ERR, false);
    job_wake(&qp->job);
}

void qp_raise_event(struct qp *qp, enum ibv_event_type type)
{
    if (!qp->xrc) {
        event_raise(&qp->context->async_events, &qp->async_event, type);
        return;
    }
    list_for_each (holder, &qp->xrc->holders, struct xrc_holder, link)
        event_raise(&holder->context->async_events, &holder->async_event, type);
}

void qp_complete(struct qp *qp, struct cq *cq, struct cqe *completion, bool solicited)
{
    if (unlikely(completion->status != IBV_WC_SUCCESS))
        cq->context->tenant->counters.error_completions++;
    if (unlikely(!cq_push(cq, completion, solicited)) && qp->state != IBV_QPS_ERR) {
        qp_raise_event(qp, IBV_EVENT_QP_FATAL);
        qp_fail(qp);
    }
}
