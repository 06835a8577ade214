#include "tenant/fv0/queues/srq.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/xrcd.h"

#define XRC_ATTRIBUTES (IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ)

static int create_at_daemon(struct soft_srq *srq, struct ibv_xrcd *xrcd)
{
    struct soft_context *context = soft_context_of(srq->verbs.context);
    int error = arena_allocate(context, srq_memory_size(srq->depth, srq->max_sges), &srq->block);

    if (error)
        return error;

    struct request request = {
        .type = REQUEST_CREATE_SRQ,
        .create_srq = {.memory = srq->block.location,
                       .depth = srq->depth,
                       .max_sges = srq->max_sges,
                       .pd = srq->verbs.pd->handle,
                       .is_xrc = xrcd != NULL,
                       .xrcd = xrcd ? soft_xrcd_of(xrcd)->handle : NO_HANDLE,
                       .cq = srq->cq ? srq->cq->verbs.handle : NO_HANDLE},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &srq->block);
        return error;
    }
    srq->memory = srq_memory_at(srq->block.start, srq->depth, srq->max_sges);
    srq->verbs.handle = reply.handle;
    if (srq->cq) {
        srq->number = reply.number;
        srq->cq->xrc_srqs++;
        staging_add_qp(context, XRC_HANDLE_OFFSET + reply.handle, &srq->failed_write);
    }
    table_put(&context->srqs, reply.handle, srq);
    return 0;
}

/* `xrcd` and `cq` are NULL for an ordinary SRQ. */
static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init,
                                  struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
    if (!srq_capacity_is_valid(init->attr.max_wr, init->attr.max_sge, soft_traits_of(pd->context)))
        return null_with_errno(-EINVAL);

    struct soft_srq *srq = malloc(sizeof(*srq));
    if (!srq)
        return NULL;
    *srq = (struct soft_srq){
        .verbs = {.context = pd->context,
                  .srq_context = init->srq_context,
                  .pd = pd,
                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                  .cond = PTHREAD_COND_INITIALIZER},
        .cq = cq ? soft_cq_of(cq) : NULL,
        .depth = init->attr.max_wr,
        .max_sges = max_u64(init->attr.max_sge, 1),
    };

    process_lock();
    int error = create_at_daemon(srq, xrcd);
    process_unlock();
    if (error) {
        free(srq);
        return null_with_errno(error);
    }
    init->attr.max_sge = srq->max_sges;
    return &srq->verbs;
}

struct ibv_srq *soft_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
    return create_srq(pd, init, NULL, NULL);
}

struct ibv_srq *soft_create_srq_ex(struct ibv_context *verbs, struct ibv_srq_init_attr_ex *init)
{
    uint32_t mask = init->comp_mask;
    enum ibv_srq_type type = mask & IBV_SRQ_INIT_ATTR_TYPE ? init->srq_type : IBV_SRQT_BASIC;
    bool is_xrc = type == IBV_SRQT_XRC;
    struct ibv_srq_init_attr plain = {init->srq_context, init->attr};

    if ((mask & ~(IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | XRC_ATTRIBUTES)) ||
        (!is_xrc && type != IBV_SRQT_BASIC))
        return null_with_errno(-EOPNOTSUPP);
    if (!(mask & IBV_SRQ_INIT_ATTR_PD) || !init->pd || init->pd->context != verbs)
        return null_with_errno(-EINVAL);
    if (is_xrc && ((XRC_ATTRIBUTES & ~mask) || !init->xrcd || init->xrcd->context != verbs ||
                   !init->cq || init->cq->context != verbs))
        return null_with_errno(-EINVAL);

    struct ibv_srq *srq =
        create_srq(init->pd, &plain, is_xrc ? init->xrcd : NULL, is_xrc ? init->cq : NULL);
    init->attr = plain.attr;
    return srq;
}

int soft_get_srq_num(struct ibv_srq *verbs, uint32_t *number)
{
    const struct soft_srq *srq = soft_srq_of(verbs);

    if (!srq->cq)
        return positive_errno(-EOPNOTSUPP);
    *number = srq->number;
    return 0;
}

/*
 * Copies the waiting receives to a new ring, and has the engine switch rings. Until the switch the
 * engine takes receives from the old ring, which stays as it is because the lock stops posting.
 */
static int switch_ring(struct soft_srq *srq, const struct request *request, void *start)
{
    uint32_t depth = request->modify_srq.depth;
    struct srq_memory memory = srq_memory_at(start, depth, srq->max_sges);
    struct reply reply;

    srq->taken = atomic_load_explicit(&srq->memory.page->taken, memory_order_acquire);
    if (srq->posted - srq->taken > depth)
        return -EINVAL;
    for (uint32_t index = srq->taken; index - srq->taken <= memory.ring.mask; index++) {
        if (counter_before(index, srq->posted))
            memcpy(ring_entry(&memory.ring, index), ring_entry(&srq->memory.ring, index),
                   memory.ring.stride);
        else
            *ring_stamp(&memory.ring, index) = index; /* Zero would publish index UINT32_MAX. */
    }

    int error = context_call(soft_context_of(srq->verbs.context), request, &reply);
    if (!error) {
        srq->memory = memory;
        srq->depth = depth;
    }
    return error;
}

/* Hold process_lock(). */
static int resize(struct soft_srq *srq, struct request *request)
{
    struct soft_context *context = soft_context_of(srq->verbs.context);
    uint32_t depth = request->modify_srq.depth;
    struct arena_block block;

    if (!srq_capacity_is_valid(depth, srq->max_sges, soft_traits_of(srq->verbs.context)))
        return -EINVAL;

    int error = arena_allocate(context, srq_memory_size(depth, srq->max_sges), &block);
    if (error)
        return error;
    request->modify_srq.memory = block.location;
    spin_lock(&srq->lock);
    error = switch_ring(srq, request, block.start);
    spin_unlock(&srq->lock);
    arena_free(context, error ? &block : &srq->block);
    if (!error)
        srq->block = block;
    return error;
}

int soft_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask)
{
    struct request request = {
        .type = REQUEST_MODIFY_SRQ,
        .handle = verbs->handle,
        .modify_srq = {.mask = mask, .limit = attributes->srq_limit, .depth = attributes->max_wr},
    };
    struct reply reply;

    if (mask & ~(IBV_SRQ_LIMIT | IBV_SRQ_MAX_WR))
        return positive_errno(-EINVAL);
    process_lock();

    int error = mask & IBV_SRQ_MAX_WR
                    ? resize(soft_srq_of(verbs), &request)
                    : context_call(soft_context_of(verbs->context), &request, &reply);
    process_unlock();
    return positive_errno(error);
}

int soft_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes)
{
    const struct soft_srq *srq = soft_srq_of(verbs);
    struct request request = {.type = REQUEST_QUERY_SRQ, .handle = verbs->handle};
    struct reply reply;
    process_lock();

    int error = context_call(soft_context_of(verbs->context), &request, &reply);

    if (!error)
        *attributes = (struct ibv_srq_attr){
            .max_wr = srq->depth, .max_sge = srq->max_sges, .srq_limit = reply.number};
    process_unlock();
    return positive_errno(error);
}

/*
 * Call once the engine has destroyed an XRC SRQ. Afterwards no staged write through the SRQ lands,
 * and none of its completions is polled.
 */
static void detach_from_cq(struct soft_context *context, struct soft_srq *srq)
{
    uint32_t handle = XRC_HANDLE_OFFSET + srq->verbs.handle;

    staging_drain(context);
    staging_remove_qp(context, handle);
    spin_lock(&srq->cq->lock);
    cq_void_completions(srq->cq, handle);
    spin_unlock(&srq->cq->lock);
    srq->cq->xrc_srqs--;
}

int soft_destroy_srq(struct ibv_srq *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_srq *srq = soft_srq_of(verbs);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DESTROY_SRQ, verbs->handle);
    if (!error) {
        if (srq->cq)
            detach_from_cq(context, srq);
        events_remove_object(context, &context->srqs, verbs->handle, NULL);
        arena_free(context, &srq->block);
    }
    process_unlock();
    if (error)
        return positive_errno(error);

    events_await_acks(&verbs->mutex, &verbs->cond, &verbs->events_completed, srq->async_events);
    free(srq);
    return 0;
}
