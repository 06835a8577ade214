#include "host/nic/verbs/mw.h"

void mw_invalidate(struct mr *mw)
{
    if (!mw->region)
        return;
    mw->region->bound_mws--;
    mw->region = NULL;
    mw->access = 0;
    mw->size = 0;
    /* Invalidate every cached MR translation. */
    mw->pd->space->engine->epoch++;
}

struct mr *mw_find_to_invalidate(const struct qp *qp, uint32_t key, bool is_remote)
{
    struct mr *mw = mr_find(&qp->context->memory, key);

    if (!mw || mw->mw_type != IBV_MW_TYPE_2 || mw->key != key || mw->pd != qp->pd)
        return NULL;
    return is_remote && mw->qp_number != qp->number ? NULL : mw;
}

/* Returns the region that the bind names, if the region allows the window's range and access. */
static struct mr *find_region(const struct qp *qp, const struct send_wqe *wqe,
                              const struct binding *binding)
{
    struct mr *region = mr_find(&qp->context->memory, wqe->immediate);
    uint32_t needed =
        IBV_ACCESS_MW_BIND | (binding->access & NEEDS_LOCAL_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0);

    if (!region || region->key != wqe->immediate || region->pd != qp->pd ||
        (needed & ~region->access) ||
        !range_fits(wqe->remote_address - region->iova, binding->size, region->size))
        return NULL;
    return region;
}

bool mw_bind(const struct qp *qp, const struct send_wqe *wqe, const struct binding *binding)
{
    struct mr *mw = mr_find(&qp->context->memory, wqe->rkey);
    struct mr *region = binding->size ? find_region(qp, wqe, binding) : NULL;
    bool is_zero_based = binding->access & IBV_ACCESS_ZERO_BASED;

    if (!mw || !mw->mw_type || mw->pd != qp->pd || ((mw->key ^ wqe->rkey) & ~KEY_TAG_MASK) ||
        (binding->size && !region))
        return false;
    /* Type 1 is unbound by a bind of no bytes, and type 2 only by an invalidation. */
    if (mw->mw_type == IBV_MW_TYPE_1 ? is_zero_based : mw->region || !region)
        return false;

    mw_invalidate(mw);
    mw->key = wqe->rkey;
    if (!region)
        return true;
    region->bound_mws++;
    mw->region = region;
    mw->qp_number = qp->number;
    mw->access = binding->access & REMOTE_ACCESS;
    mw->iova = is_zero_based ? 0 : wqe->remote_address;
    mw->size = binding->size;
    mw->address = region->address + (wqe->remote_address - region->iova);
    return true;
}
