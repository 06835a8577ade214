/*
 * The gate's records of requests, as the program posted them and as the device got them, and the
 * small functions on them that the gate's modules share. See gate.h for locking.
 */
#pragma once

#include "tenant/gate/gate.h"

/* Programs post small requests in lists for speed, so a short list is submitted as one unit. */
#define SMALL_REQUEST_BYTES 1024
#define SHORT_LIST 32

/* The high half of each wr_id that the gate assigns. The low half is the device's index. */
#define OWN_ID (UINT64_C(0xfa1a7e5b) << 32)

static inline bool is_own_id(uint64_t wr_id)
{
    return (wr_id ^ OWN_ID) >> 32 == 0;
}

/* A held request. Its SGEs follow it. An inline request has one SGE and then the payload. */
struct held_request {
    struct ibv_send_wr wr; /* `next` leads to the next held request of the same list. */
    uint64_t size;
};

enum record_flags {
    RECORD_INBOUND = 1 << 0,     /* The value of DIRECTION_IN. */
    RECORD_INTERNAL = 1 << 1,    /* A WAIT or ENABLE: no part of any request. */
    RECORD_VISIBLE = 1 << 2,     /* The last chunk of a request that the program signalled. */
    RECORD_TIMED = 1 << 3,       /* Submitted under a policy. It or a later request is signalled. */
    RECORD_SPLIT = 1 << 4,       /* A chunk of a larger request. */
    RECORD_PASSTHROUGH = 1 << 5, /* It has the program's wr_id, so it is matched by order. */
    RECORD_REFUSED = 1 << 6,     /* The device never took it, so the gate must flush it. */
};

/* One device request, or a run of passthrough requests of which only the last may be signalled. */
struct gate_record {
    uint64_t wr_id; /* The program's. */
    uint64_t submitted_ns;
    uint32_t request; /* The program's index of the request, or of a run's last request. */
    uint32_t size;    /* Bytes of the whole request, or of the run. */
    uint32_t cost;
    /* How many device requests it covers. Only the first of their slots is written. */
    uint16_t span;
    uint8_t flags;
};

static inline struct held_request *held_at(const struct gate_qp *qp, uint32_t index)
{
    return (struct held_request *)(qp->held + (size_t)(index & qp->held_mask) * qp->held_stride);
}

static inline struct gate_record *record_at(const struct gate_qp *qp, uint32_t index)
{
    return &qp->records[index & qp->record_mask];
}

static inline struct gate_qp **bucket_of(struct gate *gate, uint32_t qp_number)
{
    return &gate->by_number[qp_number % ARRAY_SIZE(gate->by_number)];
}

static inline bool holds_requests(const struct gate_qp *qp)
{
    return qp->issued != qp->posted;
}

static inline uint32_t device_room(const struct gate_qp *qp)
{
    return qp->is_suspended ? 0 : qp->setup.device_depth - (qp->submitted - qp->retired);
}

/* The QP's held requests are then all submitted, for the device to flush. */
static inline void note_failure(struct gate_qp *qp)
{
    qp->is_ready = false;
    qp->has_failed = true;
}

static inline struct gate_report *report_of(const struct gate_port *port)
{
    return &port->page->report;
}

static inline bool is_capped(const struct gate_policy *policy)
{
    return policy->caps[CAP_BITS] | policy->caps[CAP_MESSAGES];
}

static inline void charge_caps(struct gate_port *port, uint64_t size, uint32_t requests,
                               uint64_t now_ns)
{
    bucket_take(&port->buckets[CAP_BITS], size, now_ns);
    bucket_take(&port->buckets[CAP_MESSAGES], requests, now_ns);
}

static inline enum direction direction_of(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_RDMA_READ ? DIRECTION_IN : DIRECTION_OUT;
}

static inline uint64_t request_size(const struct ibv_send_wr *wr)
{
    uint64_t size = 0;

    for (int i = 0; i < wr->num_sge; i++)
        size += wr->sg_list[i].length;
    return size;
}

/* The device's QP is created without sq_sig_all, so the gate applies it. */
static inline unsigned flags_of(const struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    return wr->send_flags | (qp->setup.signals_all ? IBV_SEND_SIGNALED : 0);
}

/* What `size` bytes of the request count for against a window. See COST_PER_REQUEST. */
static inline uint32_t cost_of(const struct ibv_send_wr *wr, uint64_t size)
{
    bool is_atomic =
        wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

    /* No device sends more than 2 GiB, so a larger request will fail anyway. */
    return (min_u64(size, 2 * GIB) + COST_PER_REQUEST) * (is_atomic ? 3 : 1);
}
