/*
 * Fails a device as a dead adapter would, once the daemon has died, so that no program hangs. The
 * library raises the events and produces the flushed completions itself.
 *
 * The context thread calls flush_fail_device(), and so does a thread whose completion channel hangs
 * up. Threads that poll or wait call the rest once they see `is_disconnected`. The CQ's lock covers
 * its work queues' `completed` indices.
 */
#pragma once

#include "tenant/fv0/queues/cq.h"

/*
 * Sets `is_disconnected` and raises IBV_EVENT_DEVICE_FATAL, unless that has been done. Hold
 * process_lock().
 */
void flush_fail_device(struct soft_context *context);

/* Completes outstanding work as flushed. Hold `cq->lock`. Returns how many. */
int flush_outstanding(struct soft_cq *cq, int max_count, struct ibv_wc *completions);

/* Returns whether the CQ has a completion event, and if so disarms the CQ. Takes `cq->lock`. */
bool flush_take_event(struct soft_cq *cq);
