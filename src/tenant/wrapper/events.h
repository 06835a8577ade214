/*
 * Gives the program the events of a hidden CQ as events of the program's own CQ; see cq.h. Any
 * thread may call the verbs, and they work on a context that is not gated too.
 */
#pragma once

#include "tenant/wrapper/context.h"

int gated_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **verbs, void **cq_context);
int gated_get_async_event(struct ibv_context *context, struct ibv_async_event *event);

/* Tells the provider of each QP that has overrun its CQ in the gate. Hold `context->control`. */
void gated_report_overruns(struct gated_context *context);
