#include "tenant/wrapper/gate_ops.h"

#include "tenant/wrapper/cq.h"

static int post_to_device(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    return gated_context_of(qp->context)->provider.ops.post_send(qp, wr, bad_wr);
}

static struct gate_completion read_timestamped(struct ibv_cq_ex *cq, uint64_t flags)
{
    struct gate_completion read = {.wc = {.wr_id = cq->wr_id,
                                          .status = cq->status,
                                          .vendor_err = ibv_wc_read_vendor_err(cq),
                                          .qp_num = ibv_wc_read_qp_num(cq)}};

    if (cq->status != IBV_WC_SUCCESS)
        return read;
    read.wc.opcode = ibv_wc_read_opcode(cq);
    read.wc.byte_len = ibv_wc_read_byte_len(cq);
    read.wc.wc_flags = ibv_wc_read_wc_flags(cq);
    if (flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)
        read.timestamp = ibv_wc_read_completion_ts(cq);
    if (flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
        read.wallclock_ns = ibv_wc_read_completion_wallclock_ns(cq);
    return read;
}

static int poll_timestamped(struct ibv_cq_ex *cq, uint64_t flags, int max_count,
                            struct gate_completion *completions)
{
    int count = 0, error = 0;

    while (count < max_count && !(error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}))) {
        completions[count++] = read_timestamped(cq, flags);
        ibv_end_poll(cq);
    }
    /* mlx5 returns EBUSY while the kernel updates its clock. */
    return count || !error || error == ENOENT || error == EBUSY ? count : -1;
}

static int poll_plain(struct ibv_cq *cq, int max_count, struct gate_completion *completions)
{
    struct ibv_wc plain[GATED_POLL_BATCH];
    uint64_t times_ns[GATED_POLL_BATCH] = {0};
    int count = provider_poll_cq(&gated_context_of(cq->context)->provider, cq,
                                 (int)min_u64(max_count, GATED_POLL_BATCH), plain, times_ns);

    for (int i = 0; i < count; i++)
        completions[i] = (struct gate_completion){.wc = plain[i], .done_ns = times_ns[i]};
    return count;
}

static int poll_device(struct ibv_cq *hidden, int max_count, struct gate_completion *completions)
{
    const struct gated_cq *owner = gated_cq_in(gated_context_of(hidden->context), hidden);
    bool is_timestamped = owner && owner->timestamp_flags;
    /* fv0's extended poll may wait, which is not allowed here, and its plain poll has the times. */
    bool uses_poll_times = is_timestamped && owner->context->provider.traits.times_completions;
    int count = is_timestamped && !uses_poll_times
                    ? poll_timestamped((struct ibv_cq_ex *)hidden, owner->timestamp_flags,
                                       max_count, completions)
                    : poll_plain(hidden, max_count, completions);

    for (int i = 0; uses_poll_times && i < count; i++) {
        completions[i].timestamp = completions[i].done_ns;
        completions[i].wallclock_ns = provider_wallclock_ns(completions[i].done_ns);
    }
    /* The device gave no times, so the time of this poll stands in for them. */
    if (count > 0 && !completions->done_ns && owner && owner->gate.timed_in_flight) {
        uint64_t seen_ns = clock_now_ns();

        for (int i = 0; i < count; i++)
            completions[i].done_ns = seen_ns;
    }
    return count;
}

bool gated_flush_notification(struct gated_cq *cq)
{
    struct ibv_send_wr wr = {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}, *bad;
    struct ibv_recv_wr *bad_receive;

    /*
     * A notification QP that could not reach RTS may refuse sends. A receive is flushed too, though
     * less promptly.
     */
    return cq->notify_qp &&
           (post_to_device(cq->notify_qp, &wr, &bad) == 0 ||
            (cq->context->provider.traits.needs_rts_to_flush &&
             ibv_post_recv(cq->notify_qp, &(struct ibv_recv_wr){0}, &bad_receive) == 0));
}

/* A hidden CQ on the program's channel raises the event itself. */
static bool raise_event(struct gate_cq *gate)
{
    struct gated_cq *cq = container_of(gate, struct gated_cq, gate);

    return !cq->shares_channel && gated_flush_notification(cq);
}

/* The provider is told by the progress thread, because that takes a control verb. */
static void note_overrun(struct gate_cq *gate)
{
    struct gated_context *context = container_of(gate, struct gated_cq, gate)->context;

    if (!atomic_exchange(&context->has_overruns, true))
        gated_wake_progress_thread(&context->progress);
}

const struct gate_ops gated_gate_ops = {.post = post_to_device,
                                        .poll = poll_device,
                                        .raise_event = raise_event,
                                        .note_overrun = note_overrun,
                                        .read_clock_ns = clock_now_ns};
