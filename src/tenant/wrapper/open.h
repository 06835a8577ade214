/*
 * Putting the gate in front of a device. Programs get the device's own objects, with a few function
 * pointers replaced, so vendor libraries still recognise them; our state is in side tables. Each
 * function has the signature of its verb, and is that verb on a context that is not gated.
 */
#pragma once

#include <infiniband/verbs.h>

struct ibv_context *gated_open_device(struct ibv_device *device);
int gated_close_device(struct ibv_context *verbs);
struct ibv_pd *gated_alloc_pd(struct ibv_context *context);
int gated_get_async_event(struct ibv_context *context, struct ibv_async_event *event);
int gated_destroy_ah(struct ibv_ah *ah);

struct ibv_cq *gated_create_cq(struct ibv_context *context, int depth, void *cq_context,
                               struct ibv_comp_channel *channel, int vector);
int gated_resize_cq(struct ibv_cq *verbs, int depth);
int gated_destroy_cq(struct ibv_cq *verbs);

struct ibv_qp *gated_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
int gated_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int gated_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                   struct ibv_qp_init_attr *init);
int gated_destroy_qp(struct ibv_qp *verbs);

/* In a child of fork, which has none of our threads and must not speak for its parent. */
void gated_after_fork(void);
