#include "tenant/gate/reap.h"

#include "tenant/gate/cq.h"
#include "tenant/gate/in_flight.h"
#include "tenant/gate/schedule.h"

#define REAP_BATCH 16

/* Successes arrive in order, so this one belongs to the oldest signalled passthrough run. */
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
 * There is no telling which passthrough request failed, and no need: that request and every later
 * one get their own completions, with the program's wr_ids. The runs stay in flight until the
 * completion of a request with a gate's wr_id retires them, or the QP is reset.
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

    /* The request was retired by a reset. */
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

    /* Unless a full CQ is to overrun, completions stay in the hidden CQ, which is larger. */
    do {
        max_count = cq->can_overrun ? REAP_BATCH : (int)min_u64(REAP_BATCH, gate_cq_room(cq));
        count =
            cq->in_flight && max_count ? gate->device->poll(cq->device, max_count, completions) : 0;
        for (int i = 0; i < count; i++)
            collect(gate, &completions[i], now_ns);
    } while (count > 0 && count == max_count);
    cq->has_failed |= count < 0;
    if (!cq->in_flight)
        list_remove(&cq->busy_link);
}

void reap_refused(struct gate_qp *qp, uint64_t now_ns)
{
    struct gate_completion flushed = {
        .wc = {.status = IBV_WC_WR_FLUSH_ERR, .qp_num = qp->setup.number}};

    for (uint32_t index = qp->retired; index != qp->submitted;
         index += record_at(qp, index)->span) {
        const struct gate_record *record = record_at(qp, index);

        if (!(record->flags & RECORD_REFUSED))
            continue;
        if ((index != qp->retired && !qp->is_overdue) || !gate_cq_room(qp->setup.cq))
            return;
        in_flight_retire(qp, index + 1, NULL, now_ns);
        gate_cq_push_error(qp, record, &flushed);
    }
    list_remove(&qp->refused_link);
    gate_qp_flush(qp, now_ns);
}

void reap_discard(struct gate_qp *qp, uint64_t now_ns)
{
    struct gate_cq *cq = qp->setup.cq;

    /* Some devices keep the completions of a QP that has been reset, so drain those first. */
    gate_reap(qp->gate, cq, now_ns);
    in_flight_retire(qp, qp->submitted, NULL, now_ns);
    list_remove(&qp->refused_link);
    for (uint32_t index = cq->head; index != cq->tail; index++) {
        if (cq->entries[index & cq->mask].qp == qp)
            cq->entries[index & cq->mask].qp = NULL;
    }
}
