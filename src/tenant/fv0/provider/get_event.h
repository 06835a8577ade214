/*
 * ibv_get_cq_event() and ibv_get_async_event() on a software device. Both skip the events of
 * destroyed objects.
 *
 * Any thread may call them. They look up the object and count the event under the context's
 * `events_lock`, so that a concurrent destroy either hides the event or waits for its
 * acknowledgement.
 */
#pragma once

#include <infiniband/verbs.h>

int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context);
int soft_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event);

/*
 * Like soft_get_cq_event(), but never takes process_lock(). Once the daemon has gone, it therefore
 * fails with EPIPE, and gives no event for flushed work.
 */
int soft_get_engine_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context);
