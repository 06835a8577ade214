/*
 * A QP's requester takes send WQEs in order, executes them through the QP's transport, and
 * completes them in order. Only the engine's thread calls these functions, except that a session
 * thread may call requester_init() on a new QP.
 */
#pragma once

#include "host/nic/verbs/qp.h"

void requester_init(struct qp *qp);

/* Runs one turn of a QP in RTS. The QP may fail during the turn. */
enum job_outcome requester_run(struct qp *qp);

/*
 * Makes the request at `acked`, whose first PSN is `first_psn`, the current request, and resumes at
 * `offset` into it. If `failure` is set, that request fails instead.
 */
void requester_seek(struct qp *qp, uint32_t offset, uint32_t first_psn, enum ibv_wc_status failure);

/*
 * For a QP in the error state, completes the next request as flushed. Returns false if there is
 * none.
 */
bool requester_flush_one(struct qp *qp);
