/* Completions: from the device, through the windows' accounts, to the program. */
#include <stdlib.h>

#include "tenant/gate/request.h"

#define REAP_BATCH 16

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

static uint32_t gate_cq_room(const struct gate_cq *cq)
{
    return cq->mask + 1 - (cq->tail - cq->head);
}

static struct ibv_wc *gate_cq_push(struct gate_qp *qp, uint32_t request,
                                   const struct gate_completion *completion)
{
    struct gate_cq *cq = qp->setup.cq;
    struct gate_entry *entry = &cq->entries[cq->tail++ & cq->mask];
    bool is_error = completion->wc.status != IBV_WC_SUCCESS;

    *entry = (struct gate_entry){.completion = *completion, .qp = qp, .request = request};
    if (unlikely(is_error) && qp->port)
        report_of(qp->port)->error_completions++;
    if (cq->arming == GATE_ARMED || (cq->arming == GATE_ARMED_FOR_ERRORS && is_error)) {
        cq->arming = GATE_UNARMED;
        cq->pending_events += qp->gate->device->raise_event(cq);
    }
    return &entry->completion.wc;
}

static void gate_cq_push_record(struct gate_qp *qp, const struct gate_record *record,
                                const struct gate_completion *completion)
{
    struct ibv_wc *wc = gate_cq_push(qp, record->request, completion);

    wc->wr_id = record->wr_id;
    if ((record->flags & RECORD_SPLIT) && wc->status == IBV_WC_SUCCESS)
        wc->byte_len = record->size;
}

/* The QP is then given all that it holds, for the device to flush. */
static void note_failure(struct gate_qp *qp)
{
    qp->is_ready = false;
    qp->has_failed = true;
}

/* The first piece to fail speaks for its request. */
static void gate_cq_push_error(struct gate_qp *qp, const struct gate_record *record,
                               const struct gate_completion *completion)
{
    note_failure(qp);
    if ((record->flags & RECORD_INTERNAL) ||
        (qp->has_last_failed && record->request == qp->last_failed))
        return;
    qp->has_last_failed = true;
    qp->last_failed = record->request;
    if (record->request == qp->issued && holds_requests(qp)) {
        qp->offset = 0;
        qp->issued++;
        qp->gate->held--;
        report_of(qp->port)->held_requests--;
    }
    gate_cq_push_record(qp, record, completion);
}

void gate_cq_push_fatal(struct gate_qp *qp, const struct gate_record *record)
{
    struct gate_completion completion = {
        .wc = {.status = IBV_WC_FATAL_ERR, .qp_num = qp->setup.number}};

    if (gate_cq_room(qp->setup.cq))
        gate_cq_push_error(qp, record, &completion);
}

/* Successes come in order, so this is the oldest run that asked for a completion. */
static void collect_passthrough_success(struct gate_qp *qp,
                                        const struct gate_completion *completion, uint64_t now_ns)
{
    for (uint32_t index = qp->retired; index != qp->submitted;) {
        const struct gate_record *record = record_at(qp, index);

        index += record->span;
        if ((record->flags & RECORD_PASSTHROUGH) && (record->flags & RECORD_VISIBLE)) {
            in_flight_retire(qp, index, completion, now_ns);
            gate_cq_push(qp, record->request, completion);
            return;
        }
    }
}

/*
 * Which request of which run failed cannot be told, and need not be: every one from there on gets
 * its own completion, as it is. The runs count as in flight until a later request's clears them.
 */
static void collect_passthrough_error(struct gate_qp *qp, const struct gate_completion *completion)
{
    schedule_mark_overdue(qp);
    note_failure(qp);
    gate_cq_push(qp, qp->last_passthrough, completion);
}

static void collect_own(struct gate_qp *qp, const struct gate_completion *completion,
                        uint64_t now_ns)
{
    uint32_t index = (uint32_t)completion->wc.wr_id;
    const struct gate_record *record = record_at(qp, index);
    bool succeeded = completion->wc.status == IBV_WC_SUCCESS;

    if (index - qp->retired >= qp->submitted - qp->retired)
        return;
    in_flight_retire(qp, index + 1, succeeded ? completion : NULL, now_ns);
    if (unlikely(!succeeded))
        gate_cq_push_error(qp, record, completion);
    else if (record->flags & RECORD_VISIBLE)
        gate_cq_push_record(qp, record, completion);
}

static void collect(struct gate *gate, const struct gate_completion *completion, uint64_t now_ns)
{
    struct gate_qp *qp = *bucket_of(gate, completion->wc.qp_num);

    while (qp && qp->setup.number != completion->wc.qp_num)
        qp = qp->next_in_bucket;
    if (!qp)
        return;

    if (is_own_id(completion->wc.wr_id))
        collect_own(qp, completion, now_ns);
    else if (likely(completion->wc.status == IBV_WC_SUCCESS))
        collect_passthrough_success(qp, completion, now_ns);
    else
        collect_passthrough_error(qp, completion);

    if (unlikely(!qp->is_ready))
        gate_qp_flush(qp, now_ns);
    else if (qp->is_busy)
        schedule_update(qp);
}

void gate_reap(struct gate *gate, struct gate_cq *cq, uint64_t now_ns)
{
    struct gate_completion completions[REAP_BATCH];
    int max_count, count;

    /* If the program lets its CQ fill, completions wait in the device's, which is the larger. */
    do {
        max_count = (int)min_u64(REAP_BATCH, gate_cq_room(cq));
        count =
            cq->in_flight && max_count ? gate->device->poll(cq->device, max_count, completions) : 0;
        for (int i = 0; i < count; i++)
            collect(gate, &completions[i], now_ns);
    } while (count > 0 && count == max_count);
    cq->has_failed |= count < 0;
    if (!cq->in_flight)
        list_remove(&cq->busy_link);
}

/* It is not counted: a program that arms before each poll would then never get to see them. */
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

void reap_discard(struct gate_qp *qp, uint64_t now_ns)
{
    struct gate_cq *cq = qp->setup.cq;

    /* Some devices keep the completions of a QP that has been reset, and they must not outlive it.
     */
    gate_reap(qp->gate, cq, now_ns);
    in_flight_retire(qp, qp->submitted, NULL, now_ns);
    for (uint32_t index = cq->head; index != cq->tail; index++) {
        if (cq->entries[index & cq->mask].qp == qp)
            cq->entries[index & cq->mask].qp = NULL;
    }
}
