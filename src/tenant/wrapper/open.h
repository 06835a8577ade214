/*
 * Attaches the gate to a context and detaches it, and handles what concerns a whole context:
 * closing, exit and fork. The verbs here work on a context that is not gated too.
 *
 * Any thread may call them. One mutex, `attach_lock`, covers changes to `gated_contexts`.
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_context *gated_open_device(struct ibv_device *device);
/* Finishes gated_open_device() for a context that a vendor's call has returned, or for NULL. */
struct ibv_context *gated_attach_or_close(struct ibv_context *verbs);
int gated_close_device(struct ibv_context *verbs);
struct ibv_pd *gated_alloc_pd(struct ibv_context *context);

/* In the child of a fork, which has no progress thread and must not report for its parent. */
void gated_after_fork(void);
