#include "tenant/gate/cq.h"

#include <stdlib.h>

int gate_cq_resize(struct gate_cq *cq, uint32_t depth)
{
    uint32_t waiting = cq->tail - cq->head;
    uint32_t capacity = round_up_power_of_two(max_u64(depth, waiting));
    struct gate_entry *entries = calloc(capacity, sizeof(*entries));

    if (!entries)
        return -ENOMEM;
    for (uint32_t i = 0; i < waiting; i++)
        entries[i] = cq->entries[(cq->head + i) & cq->mask];
    if (!cq->entries)
        list_init(&cq->busy_link);
    free(cq->entries);
    cq->entries = entries;
    cq->mask = capacity - 1;
    cq->head = 0;
    cq->tail = waiting;
    return 0;
}

void gate_cq_destroy(struct gate_cq *cq)
{
    if (cq->entries)
        list_remove(&cq->busy_link);
    free(cq->entries);
    *cq = (struct gate_cq){0};
}

/* The program's CQ will take no notification either, so no completion may wait for its event. */
static void overrun(struct gate_qp *qp)
{
    struct gate_cq *cq = qp->setup.cq;

    cq->has_overrun = qp->has_overrun_cq = true;
    cq->pending_events = 0;
    qp->gate->device->note_overrun(cq);
}

struct ibv_wc *gate_cq_push(struct gate_qp *qp, uint32_t request,
                            const struct gate_completion *completion)
{
    struct gate_cq *cq = qp->setup.cq;

    if (unlikely(!gate_cq_room(cq) || cq->has_overrun)) {
        overrun(qp);
        return NULL;
    }

    struct gate_entry *entry = &cq->entries[cq->tail++ & cq->mask];
    bool is_error = completion->wc.status != IBV_WC_SUCCESS;

    *entry = (struct gate_entry){.completion = *completion, .qp = qp, .request = request};
    cq->has_unreported = true;
    if (unlikely(is_error) && qp->port)
        report_of(qp->port)->error_completions++;
    if (cq->arming == GATE_ARMED || (cq->arming == GATE_ARMED_FOR_ERRORS && is_error)) {
        cq->arming = GATE_UNARMED;
        cq->pending_events += qp->gate->device->raise_event(cq);
    }
    return &entry->completion.wc;
}

void gate_cq_push_record(struct gate_qp *qp, const struct gate_record *record,
                         const struct gate_completion *completion)
{
    struct ibv_wc *wc = gate_cq_push(qp, record->request, completion);

    if (unlikely(!wc))
        return;
    wc->wr_id = record->wr_id;
    if ((record->flags & RECORD_SPLIT) && wc->status == IBV_WC_SUCCESS)
        wc->byte_len = record->size;
}

void gate_cq_push_error(struct gate_qp *qp, const struct gate_record *record,
                        const struct gate_completion *completion)
{
    note_failure(qp);
    if ((record->flags & RECORD_INTERNAL) ||
        (qp->has_last_failed && record->request == qp->last_failed))
        return;
    qp->has_last_failed = true;
    qp->last_failed = record->request;
    /* Drop the chunks of this request that have not been submitted. */
    if (record->request == qp->issued && holds_requests(qp)) {
        qp->offset = 0;
        qp->issued++;
        qp->gate->held--;
        report_of(qp->port)->held_requests--;
    }
    gate_cq_push_record(qp, record, completion);
}

/*
 * This event is not added to `pending_events`. If it were, a program that arms before each poll
 * would never see its completions.
 */
void gate_notify_unpolled(struct gate *gate, struct gate_cq *cq)
{
    if (cq->arming == GATE_ARMED && cq->head != cq->tail && !cq->pending_events) {
        cq->arming = GATE_UNARMED;
        gate->device->raise_event(cq);
    }
}

int gate_take(struct gate_cq *cq, int max_count, struct gate_completion *completions)
{
    int count = 0;

    while (count < max_count && cq->head != cq->tail && !cq->pending_events) {
        const struct gate_entry *entry = &cq->entries[cq->head++ & cq->mask];
        struct gate_qp *qp = entry->qp;

        if (!qp)
            continue;
        completions[count++] = entry->completion;
        if (!counter_before(entry->request, qp->polled))
            qp->polled = entry->request + 1;
        if (stopwatch_awaits(&qp->stopwatch, entry->request) && qp->port)
            stopwatch_stop(&qp->stopwatch, &qp->port->page->latencies,
                           qp->gate->device->read_clock_ns());
    }
    return count;
}
