#include "host/nic/transport/cross_channel.h"

static enum verdict execute_wait(struct qp *qp, uint32_t cq_handle, uint32_t count)
{
    struct cq_waiter *waiter = &qp->requester.waiter;

    if (cq_handle == WAIT_FOR_NOTHING) {
        qp->context->engine->turn.new_request_limit = 0;
        return VERDICT_DONE;
    }

    struct cq *cq = table_get(&qp->context->cqs, cq_handle);
    list_remove(&waiter->link);
    if (!cq)
        return VERDICT_LOCAL_OPERATION;
    if (!counter_before(cq->next, count))
        return VERDICT_DONE;
    waiter->count = count;
    list_append(&cq->waiters, &waiter->link);
    return VERDICT_BLOCKED;
}

static enum verdict execute_enable(struct qp *qp, uint32_t qp_handle, uint32_t count)
{
    struct qp *managed = table_get(&qp->context->qps, qp_handle);

    if (!managed || !managed->is_managed)
        return VERDICT_LOCAL_OPERATION;
    if (counter_before(managed->requester.enabled, count)) {
        managed->requester.enabled = count;
        job_wake(&managed->job);
    }
    return VERDICT_DONE;
}

enum verdict cross_channel_execute(struct qp *qp)
{
    const struct send_wqe *wqe = &qp->requester.work.wqe;

    return wqe->opcode == WR_WAIT ? execute_wait(qp, wqe->rkey, wqe->immediate)
                                  : execute_enable(qp, wqe->rkey, wqe->immediate);
}
