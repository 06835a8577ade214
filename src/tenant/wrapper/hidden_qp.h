/* QPs of the gate's own, which the program never sees. Those that fail return NULL with errno. */
#pragma once

#include "tenant/wrapper/context.h"

/* A QP in the error state, whose every request is flushed into `cq`. */
struct ibv_qp *hidden_qp_create_notifier(struct gated_context *context, struct ibv_cq *cq);

/* Makes `context->preemption`, on a software device. Returns 0 or a negative errno. */
int hidden_qp_create_control(struct gated_context *context);
