/*
 * The requester's slow path. The fast path carries only SENDs, WRITEs and READs between two RC QPs
 * of this host. The slow path carries the rest: UC, UD, atomics, binds, traffic to other hosts, and
 * any request of a QP that is draining, rate-limited, captured or subject to injected faults. A
 * fast-path request pays one branch in place of each of the first three calls.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/*
 * Returns whether a QP that needs the slow path may begin its next request. If not, the QP will be
 * woken.
 */
bool slow_path_may_begin(struct qp *qp);

/* Finishes loading and checking the current request, which came from `shared`. */
enum ibv_wc_status slow_path_prepare(struct qp *qp, const struct send_wqe *shared);

/* Executes one step of a request of any kind, with the contract of loopback_transfer(). */
enum verdict slow_path_execute(struct qp *qp, struct qp *peer, uint32_t *size);

/* Decides whether the QP needs the slow path. Call this after a change of state or attributes. */
void slow_path_update(struct qp *qp);
