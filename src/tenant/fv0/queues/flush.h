/*
 * Fails a device as a dead adapter would, once the daemon has died, so that no program hangs. The
 * library raises the events and produces the flushed completions itself.
 *
 * The context thread calls flush_fail_device(). Threads that post, poll or arm call the rest once
 * they see `is_disconnected`. The CQ's lock covers its work queues' `completed` indices.
 */
#pragma once

#include "tenant/fv0/queues/cq.h"

/*
 * Sets `is_disconnected`, raises IBV_EVENT_DEVICE_FATAL, and wakes the users of every CQ that has
 * outstanding work. Takes process_lock().
 */
void flush_fail_device(struct soft_context *context);

/* Completes outstanding work as flushed. Hold `cq->lock`. Returns how many. */
int flush_outstanding(struct soft_cq *cq, int max_count, struct ibv_wc *completions);

/* Raises the CQ's event if the CQ is armed and has work to flush. Takes `cq->lock`. */
void flush_raise_event(struct soft_cq *cq);
