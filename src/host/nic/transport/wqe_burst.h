/*
 * A WQE burst is a run of small WRITEs, or of small READs, that have the same keys as the request
 * just executed. The responder's checks of that request still hold, so only each WQE's range is
 * checked, and the state of both QPs is updated once for the whole burst. A burst handles no
 * errors, and no staged memory except the destination of an inline WRITE. It stops at the first WQE
 * that needs more, and the requester takes over.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

#define WQE_BURST_LARGEST_BYTES 1024

/* Call this when the requester has just ended a request. */
static inline bool wqe_burst_may_follow(const struct qp *qp)
{
    const struct requester *requester = &qp->requester;

    return requester->work.size - 1 < WQE_BURST_LARGEST_BYTES &&
           !requester->work.operation->takes_receive && requester->is_fast_path &&
           ring_peek(&qp->memory.send, requester->executed) && qp->state == IBV_QPS_RTS &&
           list_is_empty(&requester->dma.fetches) && !requester->dma.error;
}

void wqe_burst_run(struct qp *qp, struct qp *peer);
