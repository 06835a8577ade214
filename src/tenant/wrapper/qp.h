/*
 * The life cycle of a gated QP, and posting to it. The provider's QP is created with a deeper send
 * queue, for the chunks of split requests, and with the hidden CQ as its send CQ. The program is
 * shown the depth that it asked for, and its own CQ or an alias (cq.h). A QP that cannot be gated
 * is passed to the provider unchanged.
 *
 * Any thread may call these verbs. Creating, modifying and destroying take the context's `control`.
 * Posting takes only the lock of the CQ's gate.
 */
#pragma once

#include "tenant/wrapper/cq.h"

struct gated_qp {
    struct gate_qp gate;
    struct gated_context *context;
    struct gated_cq *cq;
    struct list sender_link;
    uint32_t handle;            /* Copied, because it is needed after the QP is destroyed. */
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
    /* The last state that the program has set is INIT or RTR, and the QP has not been seen to send.
     */
    atomic_bool awaits_rts;
};

/* One of the calls that create a QP at the provider. `argument` is the creator's own. */
struct qp_creator {
    struct ibv_qp *(*create)(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                             void *argument);
    void *argument;
    bool has_own_operations; /* The QP has a vendor's operations, which the gate cannot hold. */
};

/* Returns NULL if the QP is not gated or `context` is NULL. */
static inline struct gated_qp *gated_qp_in(struct gated_context *context,
                                           const struct ibv_qp *verbs)
{
    struct gated_qp *qp =
        context ? table_get(&context->qps, provider_qp_handle(&context->provider, verbs)) : NULL;

    return qp && qp->gate.setup.device == verbs ? qp : NULL;
}

struct ibv_qp *gated_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *gated_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
/* Creates a QP by a vendor's call, and gates it if possible. The context must be gated. */
struct ibv_qp *gated_create_qp_by(struct qp_creator creator, struct ibv_context *verbs,
                                  struct ibv_qp_init_attr_ex *init);
int gated_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int gated_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                   struct ibv_qp_init_attr *init);
int gated_destroy_qp(struct ibv_qp *verbs);
int gated_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int gated_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/*
 * Posts a list through the gate, as ibv_post_send() does. Posts nothing unless the send queue has
 * room for `least_room` requests.
 */
int gated_qp_post(struct gated_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
                  uint32_t least_room);

/*
 * Posts all of the QP's held requests, and waits a bounded time for them to complete. Without the
 * gate they would have been sent by now, so call this before anything that would abort them.
 */
void gated_qp_drain(struct gated_qp *qp);

/* Frees the wrapper's part of a QP. Hold `control`, unless the context is being closed. */
void gated_qp_free(struct gated_qp *qp);
