#include "host/nic/cq.h"

#include <errno.h>
#include <stdlib.h>

int channel_create(const struct command *command)
{
    struct context *context = command->context;
    int error = context_reserve(command, &context->channels, "completion channels");

    if (error)
        return error;

    struct comp_channel *channel = calloc(1, sizeof(*channel));
    if (!channel)
        return -ENOMEM;
    error = event_queue_open(&channel->events, context->engine, command->sent);
    if (error)
        free(channel);
    else
        table_put(&context->channels, command->reply->handle, channel);
    return error;
}

int channel_destroy(const struct command *command)
{
    struct table *channels = &command->context->channels;
    struct comp_channel *channel = table_get(channels, command->request->handle);

    if (!channel)
        return -EINVAL;
    if (channel->users)
        return -EBUSY;
    table_remove(channels, command->request->handle);
    event_queue_close(&channel->events);
    free(channel);
    return 0;
}

static void announce(struct cq *cq)
{
    cq->deferred_completions = 0;
    timer_cancel(&cq->context->engine->timers, &cq->deferral);
    event_raise(&cq->channel->events, &cq->completion_event, 0);
}

static void end_deferral(struct timer *deferral)
{
    announce(container_of(deferral, struct cq, deferral));
}

int cq_create(const struct command *command)
{
    const struct create_cq_request *asked = &command->request->create_cq;
    struct context *context = command->context;
    struct comp_channel *channel = table_get(&context->channels, asked->channel);
    struct segment *segment;

    if (asked->depth > context_traits(context)->max_cqe ||
        (!channel && asked->channel != NO_HANDLE))
        return -EINVAL;

    void *start = context_locate(context, asked->memory, cq_memory_size(asked->depth), &segment);
    int error = start ? context_reserve(command, &context->cqs, "completion queues") : -EINVAL;
    if (error)
        return error;

    struct cq *cq = malloc(sizeof(*cq));
    if (!cq)
        return -ENOMEM;
    *cq = (struct cq){
        .memory = cq_memory_at(start, asked->depth),
        .channel = channel,
        .context = context,
        .is_timestamped = asked->is_timestamped,
        .deferral.fire = end_deferral,
        .segment = segment,
        .ring_segment = segment,
    };
    list_init(&cq->waiters);
    event_source_init(&cq->completion_event, command->reply->handle);
    event_source_init(&cq->async_event, command->reply->handle);
    segment->queues += 2;
    if (channel)
        channel->users++;
    context->tenant->objects.cqs++;
    table_put(&context->cqs, command->reply->handle, cq);
    return 0;
}

/* The library carries over the completions that it has not polled. */
static int switch_ring(const struct command *command)
{
    const struct grow_cq_request *asked = &command->request->grow_cq;
    struct cq *cq = table_get(&command->context->cqs, command->request->handle);
    struct segment *segment;

    if (!cq || asked->depth > context_traits(command->context)->max_cqe ||
        asked->depth <= cq->memory.ring.mask)
        return -EINVAL;

    void *start =
        context_locate(cq->context, asked->memory, cq_memory_size(asked->depth), &segment);
    if (!start)
        return -EINVAL;
    cq->memory.ring = cq_memory_at(start, asked->depth).ring;
    cq->ring_segment->queues--;
    cq->ring_segment = segment;
    segment->queues++;
    command->reply->number = cq->next;
    return 0;
}

int cq_grow(const struct command *command)
{
    return context_on_engine(command, switch_ring);
}

static int set_moderation(const struct command *command)
{
    struct cq *cq = table_get(&command->context->cqs, command->request->handle);

    if (!cq)
        return -EINVAL;
    cq->moderation = command->request->moderate_cq;
    if (cq->deferred_completions)
        announce(cq);
    return 0;
}

int cq_moderate(const struct command *command)
{
    return context_on_engine(command, set_moderation);
}

static void wake_waiters(struct cq *cq, bool all)
{
    list_for_each (waiter, &cq->waiters, struct cq_waiter, link) {
        cq->context->engine->turn.work += CACHE_LINE;
        if (all || !counter_before(cq->next, waiter->count)) {
            list_remove(&waiter->link);
            job_wake(waiter->job);
        }
    }
}

static void unlink_cq(void *argument)
{
    struct cq *cq = argument;

    wake_waiters(cq, true);
    timer_cancel(&cq->context->engine->timers, &cq->deferral);
    event_withdraw(&cq->context->async_events, &cq->async_event);
    if (cq->channel)
        event_withdraw(&cq->channel->events, &cq->completion_event);
}

int cq_destroy(const struct command *command)
{
    struct context *context = command->context;
    struct cq *cq = table_get(&context->cqs, command->request->handle);

    if (!cq)
        return -EINVAL;
    if (cq->users)
        return -EBUSY;
    table_remove(&context->cqs, command->request->handle);
    engine_call(context->engine, unlink_cq, cq);
    cq->segment->queues--;
    cq->ring_segment->queues--;
    if (cq->channel)
        cq->channel->users--;
    context->tenant->objects.cqs--;
    free(cq);
    return 0;
}

static bool has_room(struct cq *cq)
{
    if (likely(cq->next - cq->polled <= cq->memory.ring.mask))
        return true;
    if (cq->has_overrun)
        return false;
    cq->polled = atomic_load_explicit(&cq->memory.page->polled, memory_order_acquire);
    cq->has_overrun = cq->next - cq->polled > cq->memory.ring.mask;
    if (cq->has_overrun)
        event_raise(&cq->context->async_events, &cq->async_event, IBV_EVENT_CQ_ERR);
    return !cq->has_overrun;
}

static uint64_t wire_time_ns(const struct cq *cq)
{
    const struct context *context = cq->context;
    const struct engine *engine = context->engine;

    return (unlikely(cq->is_timestamped) ? clock_now_ns() : engine->now_ns) +
           (uint64_t)((double)engine->turn.wire_bytes * context->tenant->port->wire_ns_per_byte);
}

/* An event waits for the moderation's count of completions, but no longer than its period. */
static void announce_in_moderation(struct cq *cq)
{
    struct engine *engine = cq->context->engine;

    if (++cq->deferred_completions >= cq->moderation.cq_count || !cq->moderation.cq_period)
        announce(cq);
    else if (!timer_is_set(&cq->deferral))
        timer_set(&engine->timers, &cq->deferral,
                  engine->now_ns + cq->moderation.cq_period * MICROSECOND);
}

bool cq_push(struct cq *cq, const struct cqe *completion, bool solicited)
{
    if (!has_room(cq))
        return false;

    if (unlikely(cq->context->engine->unpublished == &cq->context->staging))
        staging_publish(cq->context->engine);

    struct cqe *entry = ring_entry(&cq->memory.ring, cq->next);
    entry->qp_handle = completion->qp_handle;
    entry->wr_id = completion->wr_id;
    entry->time_ns = wire_time_ns(cq);
    entry->wqe_index = completion->wqe_index;
    entry->size = completion->size;
    entry->immediate = completion->immediate;
    entry->source_qpn = completion->source_qpn;
    entry->copy_ticket = cq->context->staging.posted;
    entry->status = completion->status;
    entry->opcode = completion->opcode;
    entry->flags = completion->flags;
    entry->packet_type = completion->packet_type;
    ring_publish(&cq->memory.ring, cq->next++);
    wake_waiters(cq, false);
    context_note_news(cq->context);

    if (cq->channel) {
        /* Pairs with arming: either the tenant's next poll sees the entry, or we see the arming. */
        atomic_thread_fence(memory_order_seq_cst);
        if (cq_page_disarm(cq->memory.page, solicited || completion->status != IBV_WC_SUCCESS) ||
            cq->deferred_completions)
            announce_in_moderation(cq);
    }
    return true;
}
