/* Queue pairs: their life, their states, and the flush that follows an error. */
#pragma once

#include "host/nic/verbs/requester_state.h"
#include "host/nic/verbs/responder_state.h"
#include "host/nic/verbs/srq.h"
#include "host/nic/verbs/transport_ops.h"

struct wire;

/* A QP in SQD is kept as one in RTS that begins no request. */
enum drain {
    DRAIN_NONE,
    DRAIN_UNDER_WAY,
    DRAIN_DONE,
};

struct qp {
    struct job job;
    enum ibv_qp_state state;
    enum ibv_qp_type type;
    uint32_t number, handle;
    struct qp *next_in_bucket;
    struct context *context;
    struct pd *pd;
    struct cq *send_cq, *receive_cq;
    struct srq *srq; /* Or NULL. */
    const struct transport_ops *transport;
    struct wire *wire; /* NULL unless the QP can reach another host. */
    struct qp_memory memory;
    bool needs_slow_path; /* All its requests take the slow path. */
    bool is_hooked;       /* So they do if a capture or a fault may want their packets. */
    bool is_managed;
    bool is_gate_qp;    /* The gate's own, which faults pass by. */
    bool peer_is_local; /* Its address is one of this host's. */
    enum drain drain;
    uint32_t path_rate_mbps;
    uint32_t group_count;
    struct ibv_qp_attr attributes;
    struct event_source async_event;
    struct segment *segment;
    struct responder responder;
    struct requester requester;
    struct qp_acl acl; /* In a virtual network. */
    /* On UD, the datagram that is being sent, from its GRH area on. Else, one for a capture. */
    uint8_t packet[];
};

/* Only the engine's thread calls these functions. */

static inline struct packet_hook *qp_hook(const struct qp *qp)
{
    return &qp->context->tenant->hook;
}

/* The address of a connected QP's peer, in the QP's own network. */
static inline const union ibv_gid *qp_peer_address(const struct qp *qp)
{
    return qp->attributes.ah_attr.is_global ? &qp->attributes.ah_attr.grh.dgid
                                            : &qp->context->vport.address;
}

/* Whether it takes a peer's requests. */
static inline bool qp_is_ready(const struct qp *qp)
{
    return qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_RTR;
}

/* Tells the tenant whether the engine polls the send queue, in which case no doorbell is needed. */
static inline void qp_set_watched(struct qp *qp, bool watched)
{
    atomic_store_explicit(&qp->memory.page->watched, watched, memory_order_relaxed);
}

/* Sets the state, and publishes the state to the tenant. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);

/*
 * Moves to RESET or ERR, and cancels everything that the QP waits for. `is_closing` means that the
 * QP is being reset or destroyed, and so gets no more turns.
 */
void qp_halt(struct qp *qp, enum ibv_qp_state state, bool is_closing);

/* Says what the QP's traffic is now marked with, which decides its traffic class. */
void qp_set_marking(struct qp *qp, uint8_t traffic_class, uint8_t service_level);

/* Moves to the error state. The flush follows in the QP's own turns. */
void qp_fail(struct qp *qp);
void qp_raise_event(struct qp *qp, enum ibv_event_type type);

/* Adds a completion of this QP. If the CQ overruns, the QP fails. */
void qp_complete(struct qp *qp, struct cq *cq, struct cqe *completion, bool solicited);
