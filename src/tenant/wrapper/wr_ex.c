#include "tenant/wrapper/wr_ex.h"

#include "tenant/wrapper/qp.h"

static struct gated_qp *gated_of(struct ibv_qp_ex *verbs)
{
    return gated_qp_in(gated_context_of(verbs->qp_base.context), &verbs->qp_base);
}

#define WR_OPS_BUILDER_OF(verbs) (gated_of(verbs)->builder)
#define WR_OPS_INJECT_FAULT(verbs) provider_injects_post_fault(&gated_of(verbs)->context->provider)
#define WR_OPS_POST(verbs, first, count) \
    gated_qp_post(gated_of(verbs), first, &(struct ibv_send_wr *){0}, count)
#include "tenant/common/wr_ops.h"

void gated_wr_ex_install(struct ibv_qp_ex *verbs)
{
    install_wr_ops(verbs);
}
