/* HDR */
#pragma once

#include "tenant/wrapper/cq.h"

struct gated_qp {
    struct gate_qp gate;
    struct gated_context *context;
    struct gated_cq *cq;
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
};

static inline struct gated_qp *gated_qp_in(struct gated_context *context,
                                           const struct ibv_qp *verbs)
{
    struct gate_qp *qp = context ? table_get(&context->gate.qps, verbs->handle) : NULL;

    return qp && qp->setup.device == verbs ? container_of(qp, struct gated_qp, gate) : NULL;
}

struct ibv_qp *gated_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init);
struct ibv_qp *gated_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
int gated_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask);
int gated_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                   struct ibv_qp_init_attr *init);
int gated_destroy_qp(struct ibv_qp *verbs);
int gated_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int gated_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* Gives the device what the QP holds, and some time to send it, as it would have had with no gate.
 */
void gated_qp_drain(struct gated_qp *qp);

void gated_qp_free(struct gated_qp *qp);
