/*
 * A QP's part in the model of a NIC's timing (struct port_model). The model changes only when
 * requests execute and complete. Every QP of a modelled port takes the slow path, which calls these
 * functions.
 *
 * Delay. A request passes through two delay lines. The first holds the request from when the engine
 * sees the WQE, which stands for the way to the responder. The request then executes as usual. On
 * RC, the second line holds the completion, which stands for the way back. Both lines are
 * pipelines, so a deep queue still fills the link.
 *
 * Message rates. The QP's own rate is a token bucket. The port's rate is time on the wire, which
 * each request adds to its turn and the arbiter then charges.
 *
 * The QP cache. The cache replaces its oldest entry, so a QP is in the cache until `cached_qps`
 * other QPs have been loaded after it. Every request of a turn that began with a miss stalls the
 * wire, as it would on a NIC that alternates among QPs request by request.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Call this as a turn begins. It enters newly posted requests into the first delay line. */
void timing_model_scan(struct qp *qp);

/*
 * Returns whether the request at `executed` may begin. If not, the QP is woken when the request may
 * begin, or when the program posts.
 */
bool timing_model_may_begin(struct qp *qp);

/* Call this when something other than the model keeps the QP from beginning a request. */
static inline void timing_model_note_idle(struct qp *qp)
{
    qp->requester.model.is_backlogged = false;
}

/* Charges a request that is beginning to the QP's message rate and to the turn. */
void timing_model_charge(struct qp *qp);

/* Call this when `executed` has passed a request, if the QP delays its completions. */
void timing_model_end_request(struct qp *qp);

/* Whether the oldest request has left the second delay line. */
static inline bool timing_model_may_complete(struct qp *qp)
{
    struct requester *requester = &qp->requester;

    return counter_before(requester->completed, delay_line_advance(&requester->model.responses,
                                                                   qp->context->engine->now_ns));
}

/* Sets the QP's timer for the next release from either delay line. */
void timing_model_set_timer(struct qp *qp);
