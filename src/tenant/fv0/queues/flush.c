#include "tenant/fv0/queues/flush.h"

#include "base/log.h"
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

/*
 * A CQ's first event is unconditional. The daemon may have died between disarming the CQ and
 * raising its event, and the gate's requests are outstanding on another CQ.
 */
bool flush_take_event(struct soft_cq *cq)
{
    spin_lock(&cq->lock);
    bool is_first = !cq->has_told_of_flush;
    bool has_work = has_outstanding_work(&cq->senders) || has_outstanding_work(&cq->receivers);
    cq->has_told_of_flush = true;
    spin_unlock(&cq->lock);
    return ((is_first || has_work) && cq_page_disarm(cq->memory.page, true)) || is_first;
}

void flush_fail_device(struct soft_context *context)
{
    if (atomic_exchange(&context->is_disconnected, true))
        return;
    log_line("%s has failed, because its daemon has gone; start fairverbsd and open it again",
             context->description.name);
    events_send(context->async_events.write_fd, IBV_EVENT_DEVICE_FATAL, NO_HANDLE);
}
