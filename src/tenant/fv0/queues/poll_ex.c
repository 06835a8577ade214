#include "tenant/fv0/queues/poll_ex.h"

#include "base/clock.h"
#include "tenant/common/errors.h"
#include "tenant/fv0/queues/cq.h"
#include "tenant/fv0/queues/poll.h"

static struct soft_cq *cq_of(struct ibv_cq_ex *verbs)
{
    return container_of(verbs, struct soft_cq, extended);
}

uint64_t soft_wallclock_ns(uint64_t timestamp_ns)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec - (clock_now_ns() - timestamp_ns);
}

static int next_poll(struct ibv_cq_ex *verbs)
{
    struct soft_cq *cq = cq_of(verbs);

    if (!soft_poll_cq_nowait(&cq->verbs, 1, &cq->current, &cq->current_ns))
        return ENOENT;
    verbs->wr_id = cq->current.wr_id;
    verbs->status = cq->current.status;
    return 0;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
    spin_unlock(&cq_of(verbs)->poll_lock);
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
    struct soft_cq *cq = cq_of(verbs);

    if (attr->comp_mask)
        return EINVAL;
    spin_lock(&cq->poll_lock);

    int error = next_poll(verbs);
    if (error) {
        end_poll(verbs);
        soft_wait_after_empty_poll(&cq->verbs,
                                   atomic_load_explicit(&cq->backlog_bytes, memory_order_relaxed));
    }
    return error;
}

#define READERS(X)                                         \
    X(enum ibv_wc_opcode, opcode, cq->current.opcode)      \
    X(uint32_t, vendor_err, cq->current.vendor_err)        \
    X(uint32_t, byte_len, cq->current.byte_len)            \
    X(__be32, imm_data, cq->current.imm_data)              \
    X(uint32_t, qp_num, cq->current.qp_num)                \
    X(uint32_t, src_qp, cq->current.src_qp)                \
    X(unsigned, wc_flags, cq->current.wc_flags)            \
    X(uint32_t, slid, cq->current.slid)                    \
    X(uint8_t, sl, cq->current.sl)                         \
    X(uint8_t, dlid_path_bits, cq->current.dlid_path_bits) \
    X(uint64_t, completion_ts, cq->current_ns)             \
    X(uint64_t, completion_wallclock_ns, soft_wallclock_ns(cq->current_ns))

#define X(type, name, value)                         \
    static type read_##name(struct ibv_cq_ex *verbs) \
    {                                                \
        const struct soft_cq *cq = cq_of(verbs);     \
        return value;                                \
    }
READERS(X)
#undef X

static void install_poll_ops(struct soft_cq *cq)
{
    cq->extended.start_poll = start_poll;
    cq->extended.next_poll = next_poll;
    cq->extended.end_poll = end_poll;
#define X(type, name, value) cq->extended.read_##name = read_##name;
    READERS(X)
#undef X
}

struct ibv_cq_ex *soft_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init)
{
    uint32_t flags = init->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? init->flags : 0;
    bool has_domain = init->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD;

    if ((init->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | CQ_TIMESTAMP_FIELDS)) ||
        (init->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
        (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
        return null_with_errno(-EOPNOTSUPP);
    if (has_domain && (!init->parent_domain || init->parent_domain->context != verbs))
        return null_with_errno(-EINVAL);

    struct soft_cq *cq = cq_create(verbs, init);
    if (!cq)
        return NULL;
    cq->parent_domain = has_domain ? init->parent_domain : NULL;
    install_poll_ops(cq);
    return &cq->extended;
}
