#include "host/nic/transport/qp_job.h"

#include "host/nic/transport/lookahead.h"
#include "host/nic/transport/requester.h"
#include "host/nic/transport/responder.h"

static enum job_outcome flush(struct qp *qp)
{
    struct turn *turn = &qp->context->engine->turn;

    if (qp->transport->send_final_ack)
        qp->transport->send_final_ack(qp, false);
    while (requester_flush_one(qp) || responder_flush_one(qp)) {
        turn->work += WORK_PER_REQUEST;
        if (!turn_may_continue(turn))
            return JOB_HAS_MORE;
    }
    return JOB_SLEEPS;
}

enum job_outcome qp_job_run(struct job *job)
{
    struct qp *qp = container_of(job, struct qp, job);
    enum job_outcome outcome = JOB_SLEEPS;

    lookahead_run(qp);
    /* Load before storing, because a needless store would take the cache line from the tenant. */
    if (likely(qp->state == IBV_QPS_RTS) &&
        !atomic_load_explicit(&qp->memory.page->is_polled, memory_order_relaxed))
        qp_set_watched(qp, true);
    if (unlikely(qp->transport->run) && qp_is_ready(qp))
        outcome = qp->transport->run(qp);
    else if (likely(qp->state == IBV_QPS_RTS))
        outcome = requester_run(qp);
    return unlikely(qp->state == IBV_QPS_ERR) ? flush(qp) : outcome;
}
