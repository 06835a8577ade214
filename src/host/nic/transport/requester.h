/* A QP's requester: it takes send WQEs in order, carries them to the responder, and completes them.
 */
#pragma once

#include "host/nic/verbs/qp.h"

void requester_init(struct qp *qp);

/* One turn of a QP that is ready to send. The QP may fail in it. */
enum job_outcome requester_run(struct qp *qp);

/* Goes on from `offset` into the request at `answered`; or, with a `failure`, fails that one. */
void requester_seek(struct qp *qp, uint32_t offset, uint32_t first_psn, enum ibv_wc_status failure);

/* In the error state: completes the next request as flushed. Returns false if there is none. */
bool requester_flush_one(struct qp *qp);
