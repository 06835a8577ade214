/*
 * ibv_wr_*: builders that gather a batch as work requests, and post it whole. They are a software
 * device's own, and on a gated QP they replace the provider's, which would write past the gate.
 */
#pragma once

#include <infiniband/verbs.h>

/* The builders that we have. A QP that asks for another is not gated. */
#define RECORDER_OPERATIONS ((IBV_QP_EX_WITH_SEND_WITH_INV << 1) - 1)

/* Returns NULL if memory is short. Free it with free(). */
struct recorder *recorder_create(const struct ibv_qp_cap *capacity);

/* Held from the start of a batch to its end. */
struct spinlock *recorder_lock(struct recorder *recorder);

/* Call again after every change of state, since some providers then put their own back. */
void recorder_patch(struct ibv_qp_ex *verbs);
