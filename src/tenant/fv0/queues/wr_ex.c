#include "tenant/fv0/queues/wr_ex.h"

#include "tenant/fv0/core/faults.h"
#include "tenant/fv0/queues/post.h"
#include "tenant/fv0/queues/qp.h"

#define WR_OPS_BUILDER_OF(verbs) (soft_qp_of(&(verbs)->qp_base)->builder)
#define WR_OPS_INJECT_FAULT(verbs) faults_inject((verbs)->qp_base.context, VERB_post_send)
#define WR_OPS_POST(verbs, first, count) soft_post_batch(&(verbs)->qp_base, first)
#include "tenant/common/wr_ops.h"

void soft_wr_ex_install(struct ibv_qp_ex *verbs)
{
    install_wr_ops(verbs);
}
