/*
 * A train is a run of small WRITEs, or of small READs, with the same keys as the request that has
 * just been carried out. The responder's checks still hold for them, so only their ranges are
 * checked, and the state of both QPs is brought up to date once. It handles no error, and no staged
 * byte but the destination of an inline WRITE: at the first request that is out of the ordinary it
 * stops, and the requester takes over.
 */
#pragma once

#include "host/nic/qp.h"

#define TRAIN_LARGEST_BYTES 1024

/* Call when the requester has just ended a request. */
static inline bool train_may_follow(const struct qp *qp)
{
    const struct requester *requester = &qp->requester;

    return requester->work.size - 1 < TRAIN_LARGEST_BYTES &&
           !requester->work.operation->takes_receive && requester->is_plain &&
           ring_peek(&qp->memory.send, requester->executed) && qp->state == IBV_QPS_RTS &&
           list_is_empty(&requester->stream.fetches) && !requester->stream.fault;
}

void train_run(struct qp *qp, struct qp *peer);
