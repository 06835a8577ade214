#include "host/nic/verbs/cq.h"

#include "host/nic/engine/tenant_poller.h"

static void raise_completion_event(struct cq *cq)
{
    cq->deferred_completions = 0;
    timer_cancel(&cq->context->engine->timers, &cq->moderation_timer);
    event_raise(&cq->channel->events, &cq->completion_event, 0);
}

static void on_moderation_timeout(struct timer *moderation_timer)
{
    raise_completion_event(container_of(moderation_timer, struct cq, moderation_timer));
}

void cq_init_events(struct cq *cq, uint32_t handle)
{
    cq->moderation_timer.fire = on_moderation_timeout;
    list_init(&cq->waiters);
    event_source_init(&cq->completion_event, handle);
    event_source_init(&cq->async_event, handle);
}

void cq_set_moderation(struct cq *cq, struct ibv_moderate_cq moderation)
{
    cq->moderation = moderation;
    if (cq->deferred_completions)
        raise_completion_event(cq);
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

void cq_stop(struct cq *cq)
{
    wake_waiters(cq, true);
    timer_cancel(&cq->context->engine->timers, &cq->moderation_timer);
    event_cancel(&cq->context->async_events, &cq->async_event);
    if (cq->channel)
        event_cancel(&cq->channel->events, &cq->completion_event);
}

void cq_overrun(struct cq *cq)
{
    if (!cq->has_overrun)
        event_raise(&cq->context->async_events, &cq->async_event, IBV_EVENT_CQ_ERR);
    cq->has_overrun = true;
    /* From now on the CQ looks full, so adding a completion needs no further check. */
    cq->polled = cq->next - cq->memory.ring.mask - 1;
}

static bool has_room(struct cq *cq)
{
    if (likely(cq->next - cq->polled <= cq->memory.ring.mask))
        return true;
    if (cq->has_overrun)
        return false;
    cq->polled = atomic_load_explicit(&cq->memory.page->polled, memory_order_acquire);
    if (cq->next - cq->polled > cq->memory.ring.mask)
        cq_overrun(cq);
    return !cq->has_overrun;
}

/*
 * Returns a CQE's timestamp. With a link rate, that includes the wire time of the turn's bytes so
 * far.
 */
static uint64_t wire_time_ns(const struct cq *cq)
{
    const struct context *context = cq->context;
    const struct engine *engine = context->engine;

    return (unlikely(cq->is_timestamped) ? clock_now_ns() : engine->now_ns) +
           (uint64_t)((double)engine->turn.wire_bytes * context->tenant->port->wire_ns_per_byte);
}

/* Defers the event until the moderation's count of completions is reached, or its period ends. */
static void moderate_event(struct cq *cq)
{
    struct engine *engine = cq->context->engine;

    if (++cq->deferred_completions >= cq->moderation.cq_count || !cq->moderation.cq_period)
        raise_completion_event(cq);
    else if (!timer_is_set(&cq->moderation_timer))
        timer_set(&engine->timers, &cq->moderation_timer,
                  engine->now_ns + cq->moderation.cq_period * MICROSECOND);
}

bool cq_push(struct cq *cq, const struct cqe *completion, bool solicited)
{
    if (!has_room(cq))
        return false;

    /*
     * The CQE counts the bounce requests posted so far, so the library must be able to see them
     * all.
     */
    if (unlikely(cq->context->engine->unpublished_staging == &cq->context->memory.staging))
        staging_publish(cq->context->engine);

    struct cqe *entry = ring_entry(&cq->memory.ring, cq->next);
    entry->qp_handle = completion->qp_handle;
    entry->wr_id = completion->wr_id;
    entry->time_ns = wire_time_ns(cq);
    entry->wqe_index = completion->wqe_index;
    entry->size = completion->size;
    entry->immediate = completion->immediate;
    entry->source_qpn = completion->source_qpn;
    entry->bounce_seq = cq->context->memory.staging.posted;
    entry->status = completion->status;
    entry->opcode = completion->opcode;
    entry->flags = completion->flags;
    entry->packet_type = completion->packet_type;
    ring_publish(&cq->memory.ring, cq->next++);
    wake_waiters(cq, false);
    tenant_poller_notify(cq->context->engine, cq->context->page);

    if (cq->channel) {
        /*
         * Pairs with the fence in arming: either the tenant's next poll sees the CQE, or the engine
         * sees the CQ armed.
         */
        atomic_thread_fence(memory_order_seq_cst);
        if (cq_page_disarm(cq->memory.page, solicited || completion->status != IBV_WC_SUCCESS) ||
            cq->deferred_completions)
            moderate_event(cq);
    }
    return true;
}
