#include "tenant/wrapper/events.h"

#include <fcntl.h>
#include <poll.h>

#include "tenant/wrapper/poll.h"
#include "tenant/wrapper/qp.h"

#define NEXT_EVENT_MS 100

/*
 * The program will acknowledge an event that the provider never counted on the program's CQ. This
 * cancels that out, or ibv_destroy_cq() would wait for ever.
 */
static void discount_acknowledgement(struct ibv_cq *verbs, uint32_t *acknowledged)
{
    pthread_mutex_lock(&verbs->mutex);
    --*acknowledged;
    pthread_mutex_unlock(&verbs->mutex);
}

/* Collects the CQ's send completions. If the program would find none, arms the hidden CQ again. */
static bool has_send_completion(struct gated_cq *cq)
{
    gated_take_sends(cq, 0, NULL);

    struct thread_gate *gate = gated_cq_lock(cq);
    uint64_t now_ns = thread_gate_begin_call(gate);
    if (cq->gate.device && cq->gate.head == cq->gate.tail) {
        gated_cq_arm_hidden(cq);
        gate_reap(&gate->gate, &cq->gate, now_ns);
    }

    bool has_any = cq->gate.head != cq->gate.tail;
    thread_gate_end_call(gate);
    return has_any;
}

/*
 * A program that blocks usually expects a completion behind each event, so an event for a chunk is
 * dropped if another event follows soon. The wait is bounded, because the caller may be an event
 * loop that has only polled the channel.
 */
static bool can_drop_event(struct gated_cq *cq)
{
    struct pollfd channel = {.fd = cq->verbs->channel->fd, .events = POLLIN};

    return !(fcntl(channel.fd, F_GETFL) & O_NONBLOCK) && !has_send_completion(cq) &&
           poll(&channel, 1, NEXT_EVENT_MS) == 1;
}

/* The program is about to get an event, which stands for every send completion so far. */
static void note_reported(struct gated_cq *cq)
{
    gated_take_sends(cq, 0, NULL);
    gated_cq_lock(cq);
    cq->gate.has_unreported = false;
    gated_cq_unlock(cq);
}

int gated_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **verbs, void **cq_context)
{
    struct gated_context *context = gated_context_of(channel->context);
    struct ibv_cq *raised;
    void *raised_context;

    for (bool is_dropped = true; is_dropped;) {
        int error = PROVIDER(channel->context, get_cq_event)(channel, &raised, &raised_context);

        if (error)
            return error;

        struct gated_cq *cq = gated_cq_in(context, raised);
        if (!cq || cq->verbs == raised)
            break;

        /* The CQ cannot be destroyed until the hidden CQ's event is acknowledged. */
        struct ibv_cq *hidden = raised;
        is_dropped = can_drop_event(cq);
        if (!is_dropped && cq->notify_qp_number)
            note_reported(cq);
        if (!is_dropped)
            discount_acknowledgement(cq->verbs, &cq->verbs->comp_events_completed);
        raised = cq->verbs;
        raised_context = cq->verbs->cq_context;
        SYSTEM(ibv_ack_cq_events)(hidden, 1);
    }
    *verbs = raised;
    *cq_context = raised_context;
    return 0;
}

void gated_report_overruns(struct gated_context *context)
{
    context->has_overruns = false;
    list_for_each (cq, &context->all_cqs, struct gated_cq, link) {
        list_for_each (qp, &cq->senders, struct gated_qp, sender_link) {
            gated_cq_lock(cq);
            bool has_overrun = qp->gate.has_overrun_cq;
            qp->gate.has_overrun_cq = false;
            gated_cq_unlock(cq);
            if (has_overrun)
                provider_overrun_cq(qp->gate.setup.device, cq->verbs);
        }
    }
}

/* An overrun of a hidden CQ is reported as an overrun of the program's CQ. */
int gated_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    int error = PROVIDER(context, get_async_event)(context, event);

    if (error || event->event_type != IBV_EVENT_CQ_ERR)
        return error;

    struct ibv_cq *visible = gated_cq_resolve(event->element.cq);
    if (visible != event->element.cq) {
        discount_acknowledgement(visible, &visible->async_events_completed);
        ibv_ack_async_event(event);
        event->element.cq = visible;
    }
    return 0;
}
