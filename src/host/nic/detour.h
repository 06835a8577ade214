/*
 * The requester's way for all but plain requests, which are SENDs, WRITEs and READs on an RC QP
 * that nothing restrains. Those pay one branch at each of these three points, and no more.
 */
#pragma once

#include "host/nic/qp.h"

/* Whether a restrained QP may begin its next request. If not, something will wake it. */
bool detour_may_begin(struct qp *qp);

/* Finishes loading and checking the current request, which came from `shared`. */
enum ibv_wc_status detour_prepare(struct qp *qp, const struct send_wqe *shared);

/* As loopback_transfer(), for a request of any kind. */
enum verdict detour_execute(struct qp *qp, struct qp *peer, uint32_t *size);

/* Call when a QP's state or attributes have been changed. */
void detour_review(struct qp *qp);
