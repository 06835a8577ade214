#include "tenant/fv0/queues/srq.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/events.h"

static int create_at_daemon(struct soft_srq *srq)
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
                       .pd = srq->verbs.pd->handle},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &srq->block);
        return error;
    }
    srq->memory = srq_memory_at(srq->block.start, srq->depth, srq->max_sges);
    srq->verbs.handle = reply.handle;
    table_put(&context->srqs, reply.handle, srq);
    return 0;
}

struct ibv_srq *soft_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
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
        .depth = init->attr.max_wr,
        .max_sges = max_u64(init->attr.max_sge, 1),
    };

    process_lock();
    int error = create_at_daemon(srq);
    process_unlock();
    if (error) {
        free(srq);
        return null_with_errno(error);
    }
    init->attr.max_sge = srq->max_sges;
    return &srq->verbs;
}

int soft_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask)
{
    struct request request = {
        .type = REQUEST_ARM_SRQ, .handle = verbs->handle, .srq_limit = attributes->srq_limit};
    struct reply reply;

    if (mask & ~IBV_SRQ_LIMIT)
        return positive_errno(mask & IBV_SRQ_MAX_WR ? -EOPNOTSUPP : -EINVAL);
    if (!mask)
        return 0;
    return positive_errno(context_lock_and_call(soft_context_of(verbs->context), &request, &reply));
}

int soft_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes)
{
    const struct soft_srq *srq = soft_srq_of(verbs);
    struct request request = {.type = REQUEST_QUERY_SRQ, .handle = verbs->handle};
    struct reply reply;
    int error = context_lock_and_call(soft_context_of(verbs->context), &request, &reply);

    if (!error)
        *attributes = (struct ibv_srq_attr){
            .max_wr = srq->depth, .max_sge = srq->max_sges, .srq_limit = reply.number};
    return positive_errno(error);
}

int soft_destroy_srq(struct ibv_srq *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_srq *srq = soft_srq_of(verbs);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DESTROY_SRQ, verbs->handle);
    if (!error) {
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
