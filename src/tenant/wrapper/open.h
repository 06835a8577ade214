/* HDR */
#pragma once

#include <infiniband/verbs.h>

struct ibv_context *gated_open_device(struct ibv_device *device);
int gated_close_device(struct ibv_context *verbs);
struct ibv_pd *gated_alloc_pd(struct ibv_context *context);
int gated_destroy_ah(struct ibv_ah *ah);

/* In a child of fork, which has none of our threads and must not speak for its parent. */
void gated_after_fork(void);
