#include "tenant/verbs/cq.h"

#include <stdlib.h>

#include "tenant/verbs/events.h"
#include "tenant/verbs/orphan.h"
#include "tenant/verbs/process.h"
#include "tenant/verbs/soft.h"

/* Each time round the ring, the engine takes a cache miss to see how far we have polled. */
#define LEAST_DEPTH 16

static int create_cq(struct soft_cq *cq, uint32_t depth)
{
    struct soft_context *context = cq->context;
    struct ibv_comp_channel *channel = cq->verbs.channel;
    int error = arena_allocate(context, cq_memory_size(depth), &cq->block);

    if (error)
        return error;

    struct request request = {
        .type = REQUEST_CREATE_CQ,
        .create_cq = {.memory = cq->block.location,
                      .depth = depth,
                      .channel = channel ? soft_channel_of(channel)->handle : NO_HANDLE},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &cq->block);
        return error;
    }
    cq->memory = cq_memory_at(cq->block.start, depth);
    cq->verbs.cqe = (int)cq->memory.ring.mask + 1;
    cq->verbs.handle = reply.handle;
    if (channel)
        channel->refcnt++;
    table_put(&context->cqs, reply.handle, cq);
    return 0;
}

struct ibv_cq *soft_create_cq(struct ibv_context *verbs, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector)
{
    if (depth < 1 || depth > LIMIT_CQ_DEPTH || vector < 0 || vector >= verbs->num_comp_vectors ||
        (channel && channel->context != verbs))
        return null_with_errno(-EINVAL);

    struct soft_cq *cq = malloc(sizeof(*cq));
    if (!cq)
        return NULL;
    *cq = (struct soft_cq){
        .verbs = {.context = verbs,
                  .channel = channel,
                  .cq_context = cq_context,
                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                  .cond = PTHREAD_COND_INITIALIZER},
        .context = soft_context_of(verbs),
        .program_sleeps = channel,
    };
    list_init(&cq->senders);
    list_init(&cq->receivers);

    process_lock();
    int error = create_cq(cq, max_u64(depth, LEAST_DEPTH));
    process_unlock();
    if (!error)
        return &cq->verbs;
    free(cq);
    return null_with_errno(error);
}

int soft_destroy_cq(struct ibv_cq *verbs)
{
    struct soft_cq *cq = soft_cq_of(verbs);
    struct soft_context *context = cq->context;

    process_lock();
    int error = list_is_empty(&cq->senders) && list_is_empty(&cq->receivers)
                    ? context_destroy_object(context, REQUEST_DESTROY_CQ, verbs->handle)
                    : -EBUSY;
    if (!error) {
        events_retire(context, &context->cqs, verbs->handle, verbs->channel);
        arena_free(context, &cq->block);
        if (verbs->channel)
            verbs->channel->refcnt--;
    }
    process_unlock();
    if (error)
        return positive_errno(error);

    events_await_acks(&verbs->mutex, &verbs->cond, &verbs->comp_events_completed,
                      cq->completion_events);
    events_await_acks(&verbs->mutex, &verbs->cond, &verbs->async_events_completed,
                      cq->async_events);
    free(cq);
    return 0;
}

void soft_cq_stand_in(struct ibv_cq *hidden, const struct ibv_cq *visible)
{
    soft_cq_of(hidden)->program_sleeps = visible->channel;
}

int soft_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
    struct soft_cq *cq = soft_cq_of(verbs);

    atomic_fetch_or(&cq->memory.page->armed, solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY);
    /* Pairs with cq_push(): either the program's next poll sees the entry, or that sees this. */
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(cq->context->is_orphan))
        orphan_announce(cq);
    return 0;
}

void cq_void_completions(struct soft_cq *cq, uint32_t qp_handle)
{
    struct cqe *entry;

    cq->is_holding = false;
    for (uint32_t index = cq->next; (entry = ring_peek(&cq->memory.ring, index)); index++) {
        if (entry->qp_handle == qp_handle)
            entry->qp_handle = NO_HANDLE;
    }
}
