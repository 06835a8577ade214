/*
 * The QPs that the gate creates for itself, and that the program never sees. The module has no
 * state. Hold the context's `control`, or be the only thread that can reach the context.
 */
#pragma once

#include "tenant/gate/gate.h"
#include "tenant/wrapper/context.h"

/*
 * Creates a QP in the error state, whose every request is flushed into `cq`. Returns NULL with
 * errno on failure.
 */
struct ibv_qp *hidden_qp_create_notifier(struct gated_context *context, struct ibv_cq *cq);

/*
 * Fills in `control`. Only fv0 can preempt, so this calls its provider directly. Returns
 * 0 or a negative errno.
 */
int hidden_qp_create_control(struct gated_context *context, struct gate_control *control);
