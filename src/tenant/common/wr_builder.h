/*
 * ibv_wr_*: builders that gather a batch as work requests, and post it whole. They are a software
 * device's own, and on a gated QP they replace the provider's, which would write past the gate.
 */
#pragma once

#include <infiniband/verbs.h>

/* The builders that we have. A QP that asks for another is not gated. */
#define WR_BUILDER_OPERATIONS ((IBV_QP_EX_WITH_SEND_WITH_INV << 1) - 1)

/* Returns NULL if memory is short. Free it with free(). */
struct wr_builder *wr_builder_create(const struct ibv_qp_cap *capacity);

/* Held from the start of a batch to its end. */
struct spinlock *wr_builder_lock(struct wr_builder *builder);

/* Call again after every change of state, since some providers then put their own back. */
void wr_builder_patch(struct ibv_qp_ex *verbs);
