/* What the gate's own files share. */
#pragma once

#include "tenant/gate/gate.h"

/* A held request. Its SGEs follow it or, if it is inline, one SGE and then the payload. */
struct held_request {
    struct ibv_send_wr wr; /* `next` is set if it was not the last of its list. */
    uint64_t size;
};

enum record_flags {
    RECORD_INBOUND = 1 << 0,  /* The value of DIRECTION_IN. */
    RECORD_INTERNAL = 1 << 1, /* A WAIT or ENABLE: no part of any request. */
    RECORD_VISIBLE = 1 << 2,  /* The last piece of a request that the program signalled. */
    RECORD_TIMED = 1 << 3,    /* Given while shaping, so a signalled request follows it. */
    RECORD_SPLIT = 1 << 4,
};

/* One request that the device has been given. */
struct gate_record {
    uint64_t wr_id;
    uint64_t given_ns;
    uint32_t request; /* The program's index. */
    uint32_t request_size;
    uint32_t cost;
    uint8_t flags;
};

struct gate_entry {
    struct gate_completion completion;
    struct gate_qp *qp; /* NULL if that has been reset since. */
    uint32_t request;
};

static inline struct held_request *held_at(const struct gate_qp *qp, uint32_t index)
{
    return (struct held_request *)(qp->held + (size_t)(index & qp->held_mask) * qp->held_stride);
}

static inline struct gate_record *record_at(const struct gate_qp *qp, uint32_t index)
{
    return &qp->records[index & qp->record_mask];
}

static inline bool holds_requests(const struct gate_qp *qp)
{
    return qp->issued != qp->posted;
}

static inline uint32_t device_room(const struct gate_qp *qp)
{
    return qp->is_suspended ? 0 : qp->setup.device_depth - (qp->given - qp->done);
}

static inline struct gate_report *report_of(const struct gate_port *port)
{
    return &port->page->report;
}

static inline enum direction direction_of(const struct ibv_send_wr *wr)
{
    return wr->opcode == IBV_WR_RDMA_READ ? DIRECTION_IN : DIRECTION_OUT;
}

static inline uint32_t cost_of(const struct ibv_send_wr *wr, uint64_t size)
{
    bool is_atomic =
        wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

    /* No device sends more, so a request that claims to will fail. */
    return (min_u64(size, 2 * GIB) + COST_PER_REQUEST) * (is_atomic ? 3 : 1);
}

/* harvest.c */

/* Completes a request in software, for a device that takes no more. */
void complete_as_failed(struct gate_qp *qp, const struct gate_record *record);

/* Forgets all that the QP has in flight, and its completions that have not been polled. */
void harvest_discard(struct gate_qp *qp);

/* schedule.c */

/* Puts a QP on the right list, or none, after any change to what it holds or has in flight. */
void schedule_review(struct gate_qp *qp);

/* Takes the QP's work in flight out of the windows: it is overdue, or will never complete. */
void schedule_write_off(struct gate_qp *qp);

/* Posts what the port's policy lets go, and returns when that may next change with no completion.
 */
uint64_t schedule_pump(struct gate_port *port, uint64_t now_ns);

/* turns.c */

/* Lets every paused QP run, because one that they may be waiting for has stalled or failed. */
void turns_release_all(struct gate_port *port);
void turns_reap(struct gate_port *port);
