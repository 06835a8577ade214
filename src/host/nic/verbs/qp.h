/*
 * Queue pairs: their state, and the changes of state that the data path can cause. A session thread
 * allocates and frees a QP. While the QP is in the directory, only the engine's thread changes it,
 * so control verbs go through engine_call().
 */
#pragma once

#include "host/nic/verbs/requester_state.h"
#include "host/nic/verbs/responder_state.h"
#include "host/nic/verbs/srq.h"
#include "host/nic/verbs/transport_ops.h"

struct wire;
struct xrc_receiver;

/*
 * SQD is represented as RTS with a `drain` other than DRAIN_NONE. Such a QP starts no new request.
 */
enum drain {
    DRAIN_NONE,
    DRAIN_UNDER_WAY,
    DRAIN_DONE,
};

/*
 * transport/lookahead.c prefetches a QP by the offsets of its members, so their order affects
 * speed.
 */
struct qp {
    struct job job;
    enum ibv_qp_state state; /* Never IBV_QPS_SQD. See `enum drain`. */
    enum ibv_qp_type type;
    uint32_t number, handle;   /* The QPN, and the index in the context's table. */
    struct qp *next_in_bucket; /* In the directory's hash table. */
    struct context *context;
    struct pd *pd;
    struct cq *send_cq, *receive_cq;
    /*
     * NULL if the QP has a receive queue of its own. On an XRC receive QP, this member and
     * `receive_cq` follow the SRQ that the last request named.
     */
    struct srq *srq;
    struct xrc_receiver *xrc; /* NULL unless the QP is an XRC receive QP. */
    const struct transport_ops *transport;
    struct wire *wire; /* NULL unless the QP can reach another host. */
    /* The rings and the page that are shared with the tenant, and so untrusted. */
    struct qp_memory memory;
    bool needs_slow_path; /* Every request takes the slow path. slow_path_update() sets this. */
    /* This QP's packet hook or its local peer's is active, which also forces the slow path. */
    bool is_hooked;
    bool is_managed; /* The QP executes only the requests that an ENABLE has released. */
    /* The gate created the QP for its own use, so `fairverbs fault` does not break the QP. */
    bool is_gate_qp;
    bool peer_is_local; /* The destination address is on this host. */
    enum drain drain;
    uint32_t path_rate_mbps; /* The address vector's static rate, or zero. */
    uint32_t group_count;    /* The multicast groups that the QP has joined. */
    struct ibv_qp_attr attributes;
    struct event_source async_event;
    struct segment *segment; /* The segment that holds `memory`. */
    struct responder responder;
    struct requester requester;
    struct qp_acl acl; /* Used only in a virtual network. */
    /*
     * On UD, the datagram that is being sent, starting with its GRH area. On RC and UC, the payload
     * of a packet that is being assembled for a loopback capture.
     */
    uint8_t packet[];
};

/* Only the engine's thread calls these functions. */

static inline struct packet_hook *qp_hook(const struct qp *qp)
{
    return &qp->context->tenant->hook;
}

/* Returns the address of a connected QP's peer, in the QP's own network. */
static inline const union ibv_gid *qp_peer_address(const struct qp *qp)
{
    return qp->attributes.ah_attr.is_global ? &qp->attributes.ah_attr.grh.dgid
                                            : &qp->context->vport.address;
}

static inline bool qp_is_reliable(const struct qp *qp)
{
    return transport_is_reliable(qp->type);
}

/* Whether the QP accepts requests from a peer. */
static inline bool qp_is_ready(const struct qp *qp)
{
    return qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_RTR;
}

/* Tells the tenant whether the engine polls the send queue, in which case no doorbell is needed. */
static inline void qp_set_watched(struct qp *qp, bool watched)
{
    atomic_store_explicit(&qp->memory.page->is_polled, watched, memory_order_relaxed);
}

/* Has the QP woken when the program posts the request at `index`. */
static inline void qp_watch_send_queue(struct qp *qp, uint32_t index)
{
    struct sq_watch watch = {
        .stamp = ring_stamp(&qp->memory.send, index),
        .expected_stamp = index + 1,
        .watched = &qp->memory.page->is_polled,
        .job = &qp->job,
        .doorbell = &qp->context->doorbell,
        .account = qp->context->tenant->account,
    };

    doorbell_poller_watch(&qp->context->engine->poller, &watch);
}

/* Sets the state, and publishes the state to the tenant. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);

/*
 * Moves to RESET or ERR, and cancels everything that the QP waits for. `is_closing` means that the
 * QP is being reset or destroyed, and so gets no more turns.
 */
void qp_halt(struct qp *qp, enum ibv_qp_state state, bool is_closing);

/* Records the marking of the QP's traffic, which decides the QP's traffic class. */
void qp_set_marking(struct qp *qp, uint8_t traffic_class, uint8_t service_level);

/* Moves to the error state. The flush follows in the QP's own turns. */
void qp_fail(struct qp *qp);
void qp_raise_event(struct qp *qp, enum ibv_event_type type);

/*
 * Adds a completion of this QP. The caller has set the completion's `qp_handle`. If the CQ
 * overruns, the QP fails.
 */
void qp_complete(struct qp *qp, struct cq *cq, struct cqe *completion, bool solicited);
