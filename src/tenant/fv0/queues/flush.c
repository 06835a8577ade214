#include "tenant/fv0/queues/flush.h"

#include "tenant/common/process.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/work_queue.h"

static int flush_queue(struct work_queue *queue, bool is_receive, int max_count,
                       struct ibv_wc *completions)
{
    const void *wqe;
    int count = 0;

    for (; count < max_count && (wqe = ring_peek(&queue->ring, queue->completed));
         queue->completed++) {
        completions[count++] = (struct ibv_wc){
            .wr_id = is_receive ? ((const struct recv_wqe *)wqe)->wr_id
                                : ((const struct send_wqe *)wqe)->wr_id,
            .status = IBV_WC_WR_FLUSH_ERR,
            .opcode = is_receive ? IBV_WC_RECV : IBV_WC_SEND,
            .qp_num = queue->qp->qp_num,
        };
    }
    return count;
}

int flush_outstanding(struct soft_cq *cq, int max_count, struct ibv_wc *completions)
{
    int count = 0;

    list_for_each (queue, &cq->senders, struct work_queue, link)
        count += flush_queue(queue, false, max_count - count, completions + count);
    list_for_each (queue, &cq->receivers, struct work_queue, link)
        count += flush_queue(queue, true, max_count - count, completions + count);
    return count;
}

static bool has_outstanding_work(struct list *queues)
{
    list_for_each (queue, queues, struct work_queue, link) {
        if (ring_peek(&queue->ring, queue->completed))
            return true;
    }
    return false;
}

void flush_raise_event(struct soft_cq *cq)
{
    if (!cq->verbs.channel)
        return;
    spin_lock(&cq->lock);
    bool has_work = has_outstanding_work(&cq->senders) || has_outstanding_work(&cq->receivers);
    spin_unlock(&cq->lock);
    if (has_work && cq_page_disarm(cq->memory.page, true))
        events_send(&soft_channel_of(cq->verbs.channel)->events, 0, cq->verbs.handle);
}

void flush_fail_device(struct soft_context *context)
{
    process_lock();
    context->is_disconnected = true;
    log_line("%s has failed, because its daemon has gone; start fairverbsd and open it again",
             context->description.name);
    events_send(&context->async_events, IBV_EVENT_DEVICE_FATAL, NO_HANDLE);
    for (uint32_t handle = 0; handle < context->cqs.limit; handle++) {
        struct soft_cq *cq = table_get(&context->cqs, handle);

        if (!cq || !cq->verbs.channel)
            continue;
        /*
         * Arm the CQ again: the daemon may have died after disarming it and before raising the
         * event.
         */
        cq->memory.page->armed = ARMED_FOR_ANY;
        flush_raise_event(cq);
    }
    process_unlock();
}
