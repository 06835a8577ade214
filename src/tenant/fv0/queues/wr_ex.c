#include "tenant/fv0/queues/wr_ex.h"

#include "tenant/fv0/core/faults.h"
#include "tenant/fv0/queues/post.h"
#include "tenant/fv0/queues/qp.h"

#define WR_OPS_BUILDER_OF(verbs) (soft_qp_of(&(verbs)->qp_base)->builder)
#define WR_OPS_INJECT_FAULT(verbs) faults_inject((verbs)->qp_base.context, VERB_post_send)
#define WR_OPS_POST(verbs, first, count) soft_post_batch(&(verbs)->qp_base, first)
#include "tenant/common/wr_ops.h"

typedef void wr_flush_function(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr,
                               size_t len, uint8_t type, uint8_t level);

/* Newer headers have `wr_flush` right after `wr_atomic_write`. struct soft_qp has the room. */
#define WR_FLUSH_OFFSET (offsetof(struct ibv_qp_ex, wr_atomic_write) + sizeof(wr_flush_function *))

static void wr_atomic_write(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr,
                            const void *atomic_wr)
{
    add_rdma(verbs, IBV_WR_ATOMIC_WRITE, rkey, remote_addr);
    wr_set_inline_data(verbs, (void *)atomic_wr, sizeof(uint64_t));
}

static void wr_flush(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr, size_t len,
                     uint8_t type, uint8_t level)
{
    struct flush_scope scope = {level == FLUSH_RANGE ? len : 0, type, level};
    struct ibv_send_wr *wr = add(verbs, WR_FLUSH);

    if (level == FLUSH_RANGE && len > UINT32_MAX)
        fail_batch(WR_OPS_BUILDER_OF(verbs), EINVAL);
    wr->wr.atomic.rkey = rkey;
    wr->wr.atomic.remote_addr = remote_addr;
    memcpy(POST_FLUSH_SCOPE(wr), &scope, sizeof(scope));
}

void soft_wr_ex_install(struct ibv_qp_ex *verbs)
{
    install_wr_ops(verbs);
    verbs->wr_atomic_write = wr_atomic_write;
    *(wr_flush_function **)((char *)verbs + WR_FLUSH_OFFSET) = wr_flush;
}
