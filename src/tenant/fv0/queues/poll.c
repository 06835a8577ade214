#include "tenant/fv0/queues/poll.h"

#include "base/clock.h"
#include "tenant/fv0/queues/flush.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"

/*
 * The engine completes a receive as soon as it has posted the bounce request. If that request then
 * failed, the first affected receive gets a protection error, and later ones are flushed.
 */
static enum ibv_wc_status status_after_failed_write(struct failed_write *failure,
                                                    const struct cqe *entry)
{
    if (!counter_before(failure->seq, entry->bounce_seq))
        return entry->status;
    if (failure->is_reported)
        return IBV_WC_WR_FLUSH_ERR;
    failure->is_reported = true;
    return IBV_WC_LOC_PROT_ERR;
}

static inline void translate(struct soft_context *context, struct failed_write *failure,
                             const struct cqe *entry, uint32_t qp_number, struct ibv_wc *completion)
{
    /* The data must be in the program's memory before the program sees the completion. */
    if (unlikely(counter_before(context->staging.done_seq, entry->bounce_seq)))
        staging_drain(context);
    *completion = (struct ibv_wc){
        .wr_id = entry->wr_id,
        .status = entry->status,
        .opcode = entry->opcode,
        .byte_len = entry->size,
        .imm_data = entry->immediate,
        .qp_num = qp_number,
        .src_qp = entry->source_qpn,
        .wc_flags = entry->flags,
        .sl = entry->packet_type,
    };
    if (unlikely(failure->happened) && (entry->opcode & IBV_WC_RECV) &&
        entry->status == IBV_WC_SUCCESS)
        completion->status = status_after_failed_write(failure, entry);
}

/*
 * For an entry whose handle names no QP. Returns false if the handle names no XRC SRQ either, which
 * means that the entry's QP or SRQ has been reset or destroyed.
 */
static bool fill_xrc_completion(struct soft_context *context, const struct cqe *entry,
                                struct ibv_wc *completion)
{
    struct soft_srq *srq = table_get(&context->srqs, entry->qp_handle - XRC_HANDLE_OFFSET);

    if (srq)
        translate(context, &srq->failed_write, entry, entry->qp_number, completion);
    return srq;
}

static void fill_completion(struct soft_qp *qp, const struct cqe *entry, struct ibv_wc *completion)
{
    bool is_receive = entry->opcode & IBV_WC_RECV;
    struct work_queue *queue = is_receive ? &qp->receive : &qp->send;

    translate(qp->context, &qp->failed_write, entry, qp->verbs.qp_num, completion);
    atomic_store_explicit(&queue->completed, entry->wqe_index + 1, memory_order_release);
    if (is_receive)
        return;
    waiting_note_send_completion(qp, entry);
    if (stopwatch_awaits(&qp->stopwatch, entry->wqe_index))
        stopwatch_stop(&qp->stopwatch, &qp->context->page->latencies, clock_now_ns());
}

static int take_completions(struct soft_cq *cq, int max_count, struct ibv_wc *completions,
                            uint64_t *times_ns)
{
    uint32_t next = atomic_load_explicit(&cq->next, memory_order_relaxed);
    const struct cqe *entry;
    bool is_deferring = false;
    int count = 0;

    for (; count < max_count && (entry = ring_peek(&cq->memory.ring, next)); next++) {
        struct soft_qp *qp = table_get(&cq->context->qps, entry->qp_handle);

        if (unlikely(!qp)) {
            if (times_ns)
                times_ns[count] = entry->time_ns;
            count += fill_xrc_completion(cq->context, entry, &completions[count]);
            continue;
        }
        is_deferring = qp->pingpong.expects_reply && count == 0 &&
                       !ring_peek(&cq->memory.ring, next + 1) && waiting_defers(qp, entry);
        if (is_deferring)
            break;
        if (times_ns)
            times_ns[count] = entry->time_ns;
        fill_completion(qp, entry, &completions[count++]);
    }
    atomic_store_explicit(&cq->is_deferring, is_deferring, memory_order_relaxed);
    atomic_store_explicit(&cq->next, next, memory_order_relaxed);
    atomic_store_explicit(&cq->memory.page->polled, next, memory_order_release);
    return count;
}

int soft_poll_cq_nowait(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions,
                        uint64_t *times_ns)
{
    struct soft_cq *cq = soft_cq_of(verbs);
    struct soft_context *context = cq->context;

    if (unlikely(staging_is_pending(context)))
        staging_try_serve(context);

    /*
     * Read the flag before the ring. Once it is set the engine adds nothing, so no completion can
     * follow the flushed ones.
     */
    bool is_disconnected = context->is_disconnected;
    const struct ring *ring = &atomic_load_explicit(&cq->newest, memory_order_acquire)->ring;
    if (!ring_peek(ring, atomic_load_explicit(&cq->next, memory_order_relaxed)) &&
        likely(!is_disconnected))
        return 0;

    spin_lock(&cq->lock);
    int count = take_completions(cq, max_count, completions, times_ns);
    if (unlikely(is_disconnected) && !cq->is_deferring)
        count += flush_outstanding(cq, max_count - count, completions + count);
    spin_unlock(&cq->lock);
    waiting_got_completions |= count;
    return count;
}

void soft_wait_after_empty_poll(struct ibv_cq *verbs, uint64_t backlog_bytes)
{
    waiting_after_empty_poll(soft_cq_of(verbs), backlog_bytes);
}

int soft_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions)
{
    int count = soft_poll_cq_nowait(verbs, max_count, completions, NULL);

    if (count == 0 && max_count > 0)
        soft_wait_after_empty_poll(
            verbs, atomic_load_explicit(&soft_cq_of(verbs)->backlog_bytes, memory_order_relaxed));
    return count;
}

int soft_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
    struct soft_cq *cq = soft_cq_of(verbs);

    atomic_fetch_or(&cq->memory.page->armed, solicited_only ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY);
    /*
     * Pairs with the engine's cq_push(): either the program's next poll sees the new entry, or the
     * engine sees the CQ armed.
     */
    atomic_thread_fence(memory_order_seq_cst);
    return 0;
}
