/*
 * ibv_wr_*: builders that gather a batch as work requests, and post it whole. They are a software
 * device's own, and on a gated QP they replace the provider's, which would write past the gate.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdalign.h>

#include "base/spinlock.h"

/* The builders that we have. A QP that asks for another is not gated. */
#define WR_BUILDER_OPERATIONS ((IBV_QP_EX_WITH_SEND_WITH_INV << 1) - 1)

/* Its SGEs follow it or, if it is inline, one SGE and then the payload. */
struct wr_slot {
    struct ibv_send_wr wr;
    struct ibv_sge sges[];
};

struct wr_builder {
    struct spinlock lock; /* From wr_start until wr_complete or wr_abort. */
    struct ibv_qp_cap capacity;
    uint32_t stride;
    uint32_t count;
    int error;            /* The batch's first. */
    struct wr_slot *last; /* After an error, a spare slot that takes the setters' stores. */
    alignas(struct wr_slot) uint8_t slots[];
};

/* Returns NULL if memory is short. Free it with free(). */
struct wr_builder *wr_builder_create(const struct ibv_qp_cap *capacity);
