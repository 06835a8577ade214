/*
 * The state behind the ibv_wr_* API. A builder records a batch as a list of struct ibv_send_wr, so
 * that the batch is validated and posted by the same code as ibv_post_send(). The functions of the
 * API are in wr_ops.h.
 *
 * Any thread may build a batch. The builder's lock is held from ibv_wr_start() until the batch
 * ends.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdalign.h>

#include "base/spinlock.h"

/* The IBV_QP_EX_WITH_* operations that wr_ops.h has. A QP that asks for another is not gated. */
#define WR_BUILDER_OPERATIONS ((IBV_QP_EX_WITH_SEND_WITH_INV << 1) - 1)

/* One recorded request. An inline request has one SGE, and its payload follows that SGE. */
struct wr_slot {
    struct ibv_send_wr wr;
    struct ibv_sge sges[];
};

struct wr_builder {
    struct spinlock lock; /* From wr_start until wr_complete or wr_abort. */
    struct ibv_qp_cap capacity;
    uint32_t stride; /* Bytes from one slot to the next. */
    uint32_t count;  /* Requests in the batch so far. */
    int error;       /* The batch's first error, as a positive errno. */
    /* The slot that the setters fill. Once the batch is full, this is a spare slot. */
    struct wr_slot *last;
    alignas(struct wr_slot) uint8_t slots[];
};

/* Returns NULL if memory is short. Free it with free(). */
struct wr_builder *wr_builder_create(const struct ibv_qp_cap *capacity);
