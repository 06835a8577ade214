#include "tenant/fv0/queues/cq.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/work_queue.h"

/*
 * The engine takes a cache miss on each lap of the ring, to read how far the library has polled. A
 * minimum depth keeps that rare.
 */
#define MIN_DEPTH 16

static int create_at_daemon(struct soft_cq *cq, uint32_t depth, bool is_timestamped)
{
    struct soft_context *context = cq->context;
    struct ibv_comp_channel *channel = cq->verbs.channel;
    int error = arena_allocate(context, cq_memory_size(depth), &cq->first.block);

    if (error)
        return error;

    struct request request = {
        .type = REQUEST_CREATE_CQ,
        .create_cq = {.memory = cq->first.block.location,
                      .depth = depth,
                      .channel = channel ? soft_channel_of(channel)->handle : NO_HANDLE,
                      .is_timestamped = is_timestamped},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &cq->first.block);
        return error;
    }
    cq->memory = cq_memory_at(cq->first.block.start, depth);
    cq->first.ring = cq->memory.ring;
    cq->newest = &cq->first;
    cq->verbs.cqe = (int)cq->memory.ring.mask + 1;
    cq->verbs.handle = cq->handle = reply.handle;
    if (channel)
        channel->refcnt++;
    table_put(&context->cqs, reply.handle, cq);
    return 0;
}

struct soft_cq *cq_create(struct ibv_context *verbs, const struct ibv_cq_init_attr_ex *init)
{
    struct ibv_comp_channel *channel = init->channel;

    if (init->cqe < 1 || init->cqe > soft_traits_of(verbs)->max_cqe ||
        init->comp_vector >= (uint32_t)verbs->num_comp_vectors ||
        (channel && channel->context != verbs))
        return null_with_errno(-EINVAL);

    struct soft_cq *cq = calloc(1, sizeof(*cq));
    if (!cq)
        return NULL;
    cq->verbs = (struct ibv_cq){
        .context = verbs,
        .channel = channel,
        .cq_context = init->cq_context,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .cond = PTHREAD_COND_INITIALIZER,
    };
    cq->context = soft_context_of(verbs);
    cq->has_channel = channel;
    list_init(&cq->senders);
    list_init(&cq->receivers);

    process_lock();
    int error =
        create_at_daemon(cq, max_u64(init->cqe, MIN_DEPTH), init->wc_flags & CQ_TIMESTAMP_FIELDS);
    process_unlock();
    if (!error)
        return cq;
    free(cq);
    return null_with_errno(error);
}

struct ibv_cq *soft_create_cq(struct ibv_context *verbs, int depth, void *cq_context,
                              struct ibv_comp_channel *channel, int vector)
{
    struct ibv_cq_init_attr_ex init = {
        .cqe = depth, .cq_context = cq_context, .channel = channel, .comp_vector = vector};
    struct soft_cq *cq = cq_create(verbs, &init);

    return cq ? &cq->verbs : NULL;
}

uint32_t soft_cq_pending_count(struct ibv_cq *verbs)
{
    struct soft_cq *cq = soft_cq_of(verbs);
    const struct cqe *entry;
    uint32_t count = 0;

    spin_lock(&cq->lock);
    for (uint32_t index = cq->next; (entry = ring_peek(&cq->memory.ring, index)); index++)
        count += entry->qp_handle != NO_HANDLE && (entry->opcode & IBV_WC_RECV);
    list_for_each (queue, &cq->senders, struct work_queue, link) {
        const struct send_wqe *wqe;

        for (uint32_t index = queue->completed; (wqe = ring_peek(&queue->ring, index)); index++)
            count += (wqe->flags & IBV_SEND_SIGNALED) != 0;
    }
    spin_unlock(&cq->lock);
    return count;
}

/*
 * The engine switches to the new ring at once, and replies with its next index. The library then
 * copies the unpolled entries across.
 */
static int switch_ring(struct soft_cq *cq, struct cq_storage *storage, uint32_t depth)
{
    struct request request = {
        .type = REQUEST_GROW_CQ,
        .handle = cq->verbs.handle,
        .grow_cq = {.memory = storage->block.location, .depth = depth},
    };
    struct reply reply;

    storage->ring = cq_memory_at(storage->block.start, depth).ring;
    storage->older = cq->newest;
    /* Index UINT32_MAX has the stamp zero, so its empty entry would otherwise look published. */
    *ring_stamp(&storage->ring, UINT32_MAX) = 1;

    spin_lock(&cq->lock);
    int error = context_call(cq->context, &request, &reply);
    if (!error) {
        for (uint32_t index = cq->next; index != reply.number; index++)
            memcpy(ring_entry(&storage->ring, index), ring_entry(&cq->memory.ring, index),
                   sizeof(struct cqe));
        cq->memory.ring = storage->ring;
        cq->newest = storage;
    }
    spin_unlock(&cq->lock);
    return error;
}

static int grow(struct soft_cq *cq, uint32_t depth)
{
    struct cq_storage *storage = malloc(sizeof(*storage));
    int error =
        storage ? arena_allocate(cq->context, cq_memory_size(depth), &storage->block) : -ENOMEM;

    if (!error && (error = switch_ring(cq, storage, depth)))
        arena_free(cq->context, &storage->block);
    if (error)
        free(storage);
    return error;
}

int soft_resize_cq(struct ibv_cq *verbs, int depth)
{
    struct soft_cq *cq = soft_cq_of(verbs);

    if (depth < 1 || (uint32_t)depth > soft_traits_of(verbs->context)->max_cqe ||
        (depth < verbs->cqe && (uint32_t)depth < soft_cq_pending_count(verbs)))
        return positive_errno(-EINVAL);
    process_lock();
    int error = (uint32_t)depth > cq->memory.ring.mask + 1 ? grow(cq, depth) : 0;
    if (!error)
        verbs->cqe = depth;
    process_unlock();
    return positive_errno(error);
}

int soft_modify_cq(struct ibv_cq *verbs, struct ibv_modify_cq_attr *attributes)
{
    struct request request = {
        .type = REQUEST_MODERATE_CQ, .handle = verbs->handle, .moderate_cq = attributes->moderate};
    struct reply reply;

    if (attributes->attr_mask != IBV_CQ_ATTR_MODERATE)
        return positive_errno(-EINVAL);
    return positive_errno(context_lock_and_call(soft_cq_of(verbs)->context, &request, &reply));
}

void cq_free(void *object)
{
    struct soft_cq *cq = object;

    for (struct cq_storage *storage = cq->newest, *older; (older = storage->older); storage = older)
        free(storage);
    free(cq);
}

int soft_destroy_cq(struct ibv_cq *verbs)
{
    struct soft_cq *cq = soft_cq_of(verbs);
    struct soft_context *context = cq->context;

    process_lock();
    int error = list_is_empty(&cq->senders) && list_is_empty(&cq->receivers) && !cq->xrc_srqs
                    ? context_destroy_object(context, REQUEST_DESTROY_CQ, verbs->handle)
                    : -EBUSY;
    if (!error) {
        events_remove_object(context, &context->cqs, verbs->handle, verbs->channel);
        for (const struct cq_storage *storage = cq->newest; storage; storage = storage->older)
            arena_free(context, &storage->block);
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
    cq_free(cq);
    return 0;
}

void soft_cq_inherit_waiting(struct ibv_cq *hidden, const struct ibv_cq *visible)
{
    soft_cq_of(hidden)->has_channel = visible->channel;
}

void cq_void_completions(struct soft_cq *cq, uint32_t qp_handle)
{
    struct cqe *entry;

    cq->is_deferring = false;
    for (uint32_t index = cq->next; (entry = ring_peek(&cq->memory.ring, index)); index++) {
        if (entry->qp_handle == qp_handle)
            entry->qp_handle = NO_HANDLE;
    }
}
