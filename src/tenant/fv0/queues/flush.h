/* When the daemon dies, the library fails the device in its place, so that no program hangs. */
#pragma once

#include "tenant/fv0/queues/cq.h"

/* Marks the context, and raises the events that a dead adapter would. */
void flush_fail_device(struct soft_context *context);

/* Completes outstanding work as flushed. Hold `cq->lock`. Returns how many. */
int flush_outstanding(struct soft_cq *cq, int max_count, struct ibv_wc *completions);

/* Raises the CQ's event, if it is armed and a poll would find something. */
void flush_raise_event(struct soft_cq *cq);
