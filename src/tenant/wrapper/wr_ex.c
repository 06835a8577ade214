#include "tenant/wrapper/wr_ex.h"

#include "tenant/wrapper/qp.h"

static struct gated_qp *gated_of(struct ibv_qp_ex *verbs)
{
    return gated_qp_in(gated_context_of(verbs->qp_base.context), &verbs->qp_base);
}

static int post_through_gate(struct gated_qp *qp, struct ibv_send_wr *first, uint32_t count)
{
    if (unlikely(atomic_load_explicit(&qp->awaits_rts, memory_order_relaxed)))
        gated_qp_check_rts(qp);

    uint64_t now_ns = gated_lock(qp->context);
    struct ibv_send_wr *bad;
    int error =
        gate_qp_room(&qp->gate) < count ? ENOMEM : gate_post(&qp->gate, first, &bad, now_ns);

    gated_unlock(qp->context);
    return error;
}

#define WR_OPS_BUILDER_OF(verbs) (gated_of(verbs)->builder)
#define WR_OPS_INJECT_FAULT(verbs) provider_injects_post_fault(&gated_of(verbs)->context->provider)
#define WR_OPS_POST(verbs, first, count) post_through_gate(gated_of(verbs), first, count)
#include "tenant/common/wr_ops.h"

void gated_wr_ex_install(struct ibv_qp_ex *verbs)
{
    install_wr_ops(verbs);
}
