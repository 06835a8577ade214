/*
 * Turns one QP's held requests into device requests, splitting them as need be, and gathers those
 * so that they take one post and one doorbell. A batch lives on its caller's stack. See gate.h for
 * locking.
 */
#pragma once

#include "tenant/gate/request.h"

#define BATCH_REQUESTS 32
#define BATCH_SGES 128

struct gate_batch {
    struct gate_qp *qp;
    uint64_t now_ns;
    uint32_t count, sge_count;
    uint64_t unsignalled_cost; /* This and the count: added since the last signalled request. */
    uint32_t unsignalled_count;
    struct ibv_send_wr wrs[BATCH_REQUESTS];
    struct ibv_sge sges[BATCH_SGES];
};

static inline void batch_open(struct gate_batch *batch, struct gate_qp *qp, uint64_t now_ns)
{
    batch->qp = qp;
    batch->now_ns = now_ns;
    batch->count = batch->sge_count = batch->unsignalled_count = 0;
    batch->unsignalled_cost = 0;
}

/*
 * While a QP has timed work in flight, its last slot is reserved for the ENABLE that ends its turn.
 */
static inline bool qp_has_room(const struct gate_qp *qp)
{
    return device_room(qp) > (qp->timed_in_flight ? 1 : 0);
}

static inline bool cq_has_room(const struct gate_cq *cq)
{
    return cq->timed_in_flight < GATE_CQ_EXTRA - BATCH_REQUESTS;
}

static inline bool batch_has_room(const struct gate_batch *batch)
{
    return qp_has_room(batch->qp) && cq_has_room(batch->qp->setup.cq);
}

/*
 * Adds the next chunk of the oldest held request. That is all of its remaining bytes if
 * `chunk_bytes` is zero or the request cannot be split. The device's queue must have room. Returns
 * the chunk's cost.
 */
uint32_t batch_add_chunk(struct gate_batch *batch, uint64_t chunk_bytes);

/* Adds a WAIT or ENABLE. The device's queue must have room. */
void batch_add_internal(struct gate_batch *batch, struct ibv_send_wr wr);

/* Makes the last request signalled, if the batch has one. */
void batch_signal(struct gate_batch *batch);

/* Posts what has been added. The caller must ensure that a signalled request follows. */
void batch_flush(struct gate_batch *batch);

/* Signals the last request, and posts. */
void batch_close(struct gate_batch *batch);
