/* HDR */
#pragma once

#include "tenant/wrapper/cq.h"

int gated_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions);
int gated_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

/* Keeps held work moving, and takes up to `most` send completions of `cq`, which may be NULL. */
int gated_take_sends(struct gated_context *context, struct gated_cq *cq, int max_count,
                     struct gate_completion *completions);

/* Whether a completion of the real CQ is the notification QP's. If so, it has done its job. */
bool gated_cq_consume_notification(struct gated_cq *cq, enum ibv_wc_status status,
                                   uint32_t qp_number);

/* Asks for an event on the progress thread's channel. Hold the lock. */
void gated_cq_arm_hidden(struct gated_cq *cq);
