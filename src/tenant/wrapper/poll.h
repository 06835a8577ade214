/*
 * Polling and arming a gated CQ. A poll merges the send completions that wait in the gate with the
 * entries of the program's own CQ, and it also drives the gate.
 *
 * Any thread may call these functions, which lock the CQ's gate unless they say otherwise.
 * The program's own CQ is polled outside that lock.
 */
#pragma once

#include "tenant/wrapper/cq.h"

int gated_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions);
int gated_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

/*
 * Drives the CQ's gate, and takes up to `max_count` send completions. Returns how many, or -1 if
 * the hidden CQ has failed. A CQ that has no hidden CQ drives the calling thread's gate.
 */
int gated_take_sends(struct gated_cq *cq, int max_count, struct gate_completion *completions);

/*
 * Whether a completion of the program's CQ is the notification QP's, which the caller must drop. If
 * so, the send completions that waited for that event become visible.
 */
bool gated_cq_consume_notification(struct gated_cq *cq, enum ibv_wc_status status,
                                   uint32_t qp_number);

/* Arms the hidden CQ. If it shares the program's channel, call this only while the program's CQ is
 * armed. The CQ must be locked. */
void gated_cq_arm_hidden(struct gated_cq *cq);
