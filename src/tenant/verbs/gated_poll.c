/* Polling and arming a gated CQ, and the device as the gate's core sees it. */
#include "tenant/verbs/gated.h"
#include "tenant/verbs/soft.h"

#define AT_ONCE 16

static int post_to_device(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    return gated_context_of(qp->context)->original.post_send(qp, wr, bad_wr);
}

static int look_at(const struct gated_context *context, struct ibv_cq *cq, int most,
                   struct ibv_wc *completions, uint64_t *times_ns)
{
    return context->is_soft ? soft_look_at_cq(cq, most, completions, times_ns)
                            : context->original.poll_cq(cq, most, completions);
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

static int poll_timestamped(struct ibv_cq_ex *cq, uint64_t flags, int most,
                            struct gate_completion *completions)
{
    int count = 0, error = 0;

    while (count < most && !(error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}))) {
        completions[count++] = read_timestamped(cq, flags);
        ibv_end_poll(cq);
    }
    return count || !error || error == ENOENT ? count : -1;
}

static int poll_plain(struct ibv_cq *cq, int most, struct gate_completion *completions)
{
    struct ibv_wc plain[AT_ONCE];
    uint64_t times_ns[AT_ONCE] = {0};
    int count =
        look_at(gated_context_of(cq->context), cq, (int)min_u64(most, AT_ONCE), plain, times_ns);

    for (int i = 0; i < count; i++)
        completions[i] = (struct gate_completion){.wc = plain[i], .done_ns = times_ns[i]};
    return count;
}

static int poll_device(struct ibv_cq *hidden, int most, struct gate_completion *completions)
{
    const struct gated_cq *owner = hidden->cq_context;
    bool is_timestamped = owner && owner->timestamp_flags;
    /* An extended poll of a software device may wait, and a plain look has the times as well. */
    bool is_soft = is_timestamped && owner->context->is_soft;
    int count = is_timestamped && !is_soft
                    ? poll_timestamped((struct ibv_cq_ex *)hidden, owner->timestamp_flags, most,
                                       completions)
                    : poll_plain(hidden, most, completions);

    for (int i = 0; is_soft && i < count; i++) {
        completions[i].timestamp = completions[i].done_ns;
        completions[i].wallclock_ns = soft_wallclock_ns(completions[i].done_ns);
    }
    if (count > 0 && !completions->done_ns && owner && owner->gate.timed_in_flight) {
        uint64_t seen_ns = clock_now_ns();

        for (int i = 0; i < count; i++)
            completions[i].done_ns = seen_ns;
    }
    return count;
}

/* The real CQ's own arming decides whether this raises an event, so one-shot rules hold exactly. */
static bool announce(struct gate_cq *gate)
{
    struct gated_cq *cq = container_of(gate, struct gated_cq, gate);
    struct ibv_send_wr wr = {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}, *bad;

    return cq->herald && post_to_device(cq->herald, &wr, &bad) == 0;
}

const struct gate_device gated_device = {.post = post_to_device,
                                         .poll = poll_device,
                                         .announce = announce,
                                         .read_clock_ns = clock_now_ns};

bool gated_cq_swallows(struct gated_cq *cq, enum ibv_wc_status status, uint32_t qp_number)
{
    if (likely(status == IBV_WC_SUCCESS) || !cq->herald_number || qp_number != cq->herald_number)
        return false;
    spin_lock(&cq->context->lock);
    cq->gate.announcements -= cq->gate.announcements > 0;
    spin_unlock(&cq->context->lock);
    return true;
}

int gated_take(struct gated_context *context, struct gated_cq *cq, int most,
               struct gate_completion *completions)
{
    bool has_sends = cq && cq->gate.device;
    int count = 0;

    if (!has_sends && !atomic_load_explicit(&context->has_work, memory_order_relaxed))
        return 0;

    uint64_t now_ns = gated_enter(context);
    bool has_work = gate_has_work(&context->gate);
    if (has_work)
        gate_progress(&context->gate, now_ns);
    if (has_sends) {
        if (!has_work || !list_is_linked(&cq->gate.busy_link))
            gate_harvest(&context->gate, &cq->gate, now_ns);
        count = gate_take(&cq->gate, most, completions);
        if (count == 0 && cq->gate.has_failed)
            count = -1;
    }
    gated_leave(context);
    return count;
}

static int take_sends(struct gated_context *context, struct gated_cq *cq, int most,
                      struct ibv_wc *completions)
{
    struct gate_completion taken[AT_ONCE];
    int total = 0, count;

    do {
        count = gated_take(context, cq, (int)min_u64(most - total, AT_ONCE), taken);
        for (int i = 0; i < count; i++)
            completions[total++] = taken[i].wc;
    } while (count == AT_ONCE && total < most);
    return total ? total : count;
}

/* Sets `*heard` if the herald's completion was among them. */
static int take_real(struct gated_cq *cq, int most, struct ibv_wc *completions, bool *heard)
{
    int count = look_at(cq->context, cq->verbs, most, completions, NULL);
    int kept = 0;

    for (int i = 0; i < count; i++) {
        if (gated_cq_swallows(cq, completions[i].status, completions[i].qp_num))
            *heard = true;
        else
            completions[kept++] = completions[i];
    }
    return count < 0 ? count : kept;
}

/* Sends come first, since a request usually completes before the answer to it arrives. */
static int poll_both(struct gated_cq *cq, int most, struct ibv_wc *completions)
{
    bool sends_first = cq->streak < LONGEST_STREAK;
    int count = sends_first ? take_sends(cq->context, cq, most, completions) : 0;
    bool heard;

    if (count < 0 || count == most) {
        cq->streak += count;
        return count;
    }
    cq->streak = 0;
    do {
        heard = false;

        int more = take_real(cq, most - count, completions + count, &heard);
        if (more < 0)
            return count ? count : more;
        count += more;
        more = count < most && (heard || !sends_first)
                   ? take_sends(cq->context, cq, most - count, completions + count)
                   : 0;
        count += more > 0 ? more : 0;
    } while (heard && count == 0);
    return count;
}

int gated_poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *completions)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    if (!cq || (!cq->gate.device && !cq->herald_number) || most <= 0) {
        gated_take(context, NULL, 0, NULL);
        return context->original.poll_cq(verbs, most, completions);
    }

    int count = poll_both(cq, most, completions);
    if (count == 0 && context->is_soft)
        soft_wait_on_cq(cq->gate.device ? cq->gate.device : verbs, cq->gate.in_flight_cost);
    return count;
}

void gated_cq_arm_hidden(struct gated_cq *cq)
{
    if (!cq->hidden_is_armed && cq->gate.device)
        cq->hidden_is_armed = cq->context->original.req_notify_cq(cq->gate.device, 0) == 0;
}

int gated_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    if (!cq || !verbs->channel)
        return context->original.req_notify_cq(verbs, solicited_only);

    uint64_t now_ns = gated_enter(context);
    bool has_sends = cq->gate.device;
    /* What has completed before the arming raises no event. */
    if (has_sends)
        gate_harvest(&context->gate, &cq->gate, now_ns);

    int error = context->original.req_notify_cq(verbs, solicited_only);
    if (!error && cq->gate.arming != GATE_ARMED)
        cq->gate.arming = solicited_only ? GATE_ARMED_FOR_ERRORS : GATE_ARMED;
    if (!error && has_sends) {
        gated_cq_arm_hidden(cq);
        gate_harvest(&context->gate, &cq->gate, now_ns);
    }
    gated_leave(context);
    return error;
}
