#include "tenant/fv0/provider/get_event.h"

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/flush.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"

/* Counts an event of the CQ with this handle. Returns NULL if that CQ has been destroyed. */
static struct soft_cq *take_event(struct soft_context *context,
                                  const struct ibv_comp_channel *channel, uint32_t handle,
                                  bool is_flush)
{
    pthread_mutex_lock(&context->events_lock);
    struct soft_cq *cq = table_get(&context->cqs, handle);
    if (cq && cq->verbs.channel == channel && (!is_flush || flush_take_event(cq)))
        cq->completion_events++;
    else
        cq = NULL;
    pthread_mutex_unlock(&context->events_lock);
    return cq;
}

/*
 * A channel also hangs up when another thread destroys the channel or closes its context. Hold
 * process_lock().
 */
static bool has_lost_daemon(const struct soft_context *suspect)
{
    struct request request = {.type = REQUEST_DESCRIBE_DEVICE};
    struct reply reply;

    list_for_each (context, &soft_contexts, struct soft_context, link) {
        if (context == suspect)
            return context_call(context, &request, &reply) == -EIO;
    }
    return false;
}

/* Without the daemon nothing writes to the channel, so the events come from the CQs' state. */
static struct soft_cq *take_flush_event(struct soft_context *context,
                                        const struct ibv_comp_channel *channel)
{
    struct soft_cq *cq = NULL;

    process_lock();
    if (has_lost_daemon(context)) {
        flush_fail_device(context);
        for (uint32_t handle = 0; !cq && handle < context->cqs.limit; handle++)
            cq = take_event(context, channel, handle, true);
    }
    process_unlock();
    return cq;
}

/* The outputs are written only on success: libfabric passes the member that holds its CQ. */
static int give_event(struct soft_cq *found, struct ibv_cq **cq, void **cq_context)
{
    *cq = &found->verbs;
    *cq_context = found->verbs.cq_context;
    return 0;
}

int soft_get_engine_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_cq *found = NULL;

    while (!found) {
        struct event_message message;
        int error = events_receive(context, verbs->fd, &message);

        if (error)
            return minus_one_with_errno(error);
        found = take_event(context, verbs, message.handle, false);
    }
    return give_event(found, cq, cq_context);
}

int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context)
{
    struct soft_context *context = soft_context_of(verbs->context);
    int failure = soft_get_engine_cq_event(verbs, cq, cq_context);

    if (!failure || errno != EPIPE)
        return failure;

    struct soft_cq *found = take_flush_event(context, verbs);
    return found ? give_event(found, cq, cq_context) : minus_one_with_errno(-EIO);
}

/* Returns false if the event's object has been destroyed. */
static bool deliver(struct soft_context *context, const struct event_message *message,
                    struct ibv_async_event *event)
{
    struct table *table = events_object_table(context, message->type);
    void *object = table ? table_get(table, message->handle) : NULL;

    *event = (struct ibv_async_event){.event_type = message->type};
    if (events_is_port_event(message->type)) {
        event->element.port_num = 1;
    } else if (object && table == &context->cqs) {
        struct soft_cq *cq = object;

        cq->async_events++;
        event->element.cq = &cq->verbs;
    } else if (object && table == &context->srqs) {
        struct soft_srq *srq = object;

        srq->async_events++;
        event->element.srq = &srq->verbs;
    } else if (object) {
        struct soft_qp *qp = object;

        qp->async_events++;
        event->element.qp = &qp->verbs;
    }
    return object || !table;
}

int soft_get_async_event(struct ibv_context *verbs, struct ibv_async_event *event)
{
    struct soft_context *context = soft_context_of(verbs);
    struct event_message message;
    struct ibv_async_event found;

    for (bool is_delivered = false; !is_delivered;) {
        int error = events_receive(context, context->async_events.read_fd, &message);

        if (error)
            return minus_one_with_errno(error);
        pthread_mutex_lock(&context->events_lock);
        is_delivered = deliver(context, &message, &found);
        pthread_mutex_unlock(&context->events_lock);
    }
    *event = found;
    return 0;
}
