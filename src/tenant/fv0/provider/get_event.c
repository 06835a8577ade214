#include "tenant/fv0/provider/get_event.h"

#include "tenant/common/errors.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"

int soft_get_cq_event(struct ibv_comp_channel *verbs, struct ibv_cq **cq, void **cq_context)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct event_message message;

    for (*cq = NULL; !*cq;) {
        int error = events_receive(&soft_channel_of(verbs)->events, &message);

        if (error)
            return minus_one_with_errno(error);
        pthread_mutex_lock(&context->events_lock);
        struct soft_cq *found = table_get(&context->cqs, message.handle);
        if (found && found->verbs.channel == verbs) {
            found->completion_events++;
            *cq = &found->verbs;
        }
        pthread_mutex_unlock(&context->events_lock);
    }
    *cq_context = (*cq)->cq_context;
    return 0;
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

    for (bool is_delivered = false; !is_delivered;) {
        int error = events_receive(&context->async_events, &message);

        if (error)
            return minus_one_with_errno(error);
        pthread_mutex_lock(&context->events_lock);
        is_delivered = deliver(context, &message, event);
        pthread_mutex_unlock(&context->events_lock);
    }
    return 0;
}
