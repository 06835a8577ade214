#include "tenant/wrapper/poll.h"

#include "tenant/wrapper/gate_ops.h"

bool gated_cq_consume_notification(struct gated_cq *cq, enum ibv_wc_status status,
                                   uint32_t qp_number)
{
    if (likely(status == IBV_WC_SUCCESS) || !cq->notify_qp_number ||
        qp_number != cq->notify_qp_number)
        return false;
    gated_cq_lock(cq);
    cq->gate.pending_events -= cq->gate.pending_events > 0;
    gated_cq_unlock(cq);
    return true;
}

/* A program that waits for a reply polls only its receive CQ, while its request may be held. */
static void drive_own_gate(const struct gated_context *context)
{
    struct thread_gate *gate =
        context->gate_count == 1 ? context->gates[0] : thread_gate_find(context, pthread_self());

    if (!gate || !atomic_load_explicit(&gate->has_work, memory_order_relaxed))
        return;
    spin_lock(&gate->lock);

    uint64_t now_ns = thread_gate_begin_call(gate);
    if (gate_has_work(&gate->gate))
        gate_progress(&gate->gate, now_ns);
    thread_gate_end_call(gate);
}

int gated_take_sends(struct gated_cq *cq, int max_count, struct gate_completion *completions)
{
    if (!cq->gate.device) {
        drive_own_gate(cq->context);
        return 0;
    }

    struct thread_gate *gate = gated_cq_lock(cq);
    uint64_t now_ns = thread_gate_begin_call(gate);
    bool has_work = gate_has_work(&gate->gate);
    if (has_work)
        gate_progress(&gate->gate, now_ns);
    /* gate_progress() has already reaped the busy CQs. */
    if (!has_work || !list_is_linked(&cq->gate.busy_link))
        gate_reap(&gate->gate, &cq->gate, now_ns);

    int count = gate_take(&cq->gate, max_count, completions);
    atomic_store_explicit(&cq->awaited_cost, cq->gate.in_flight_cost, memory_order_relaxed);
    if (count == 0 && cq->gate.has_failed)
        count = -1;
    thread_gate_end_call(gate);
    return count;
}

static int take_sends(struct gated_cq *cq, int max_count, struct ibv_wc *completions)
{
    struct gate_completion taken[GATED_POLL_BATCH];
    int total = 0, count;

    do {
        count = gated_take_sends(cq, (int)min_u64(max_count - total, GATED_POLL_BATCH), taken);
        for (int i = 0; i < count; i++)
            completions[total++] = taken[i].wc;
    } while (count == GATED_POLL_BATCH && total < max_count);
    return total ? total : count;
}

/* Drops the notification QP's completions, and sets `*saw_notification` if there were any. */
static int poll_program_cq(struct gated_cq *cq, int max_count, struct ibv_wc *completions,
                           bool *saw_notification)
{
    int count = provider_poll_cq(&cq->context->provider, cq->verbs, max_count, completions, NULL);
    int kept = 0;

    for (int i = 0; i < count; i++) {
        if (gated_cq_consume_notification(cq, completions[i].status, completions[i].qp_num))
            *saw_notification = true;
        else
            completions[kept++] = completions[i];
    }
    return count < 0 ? count : kept;
}

/* Sends come first, because a request usually completes before the reply to it arrives. */
static int poll_both(struct gated_cq *cq, int max_count, struct ibv_wc *completions)
{
    bool sends_first = gated_send_streak(cq) < MAX_SEND_STREAK;
    int count = sends_first ? take_sends(cq, max_count, completions) : 0;
    bool saw_notification;

    if (count < 0 || count == max_count) {
        gated_set_send_streak(cq, gated_send_streak(cq) + count);
        return count;
    }
    gated_set_send_streak(cq, 0);
    do {
        saw_notification = false;

        int more = poll_program_cq(cq, max_count - count, completions + count, &saw_notification);
        if (more < 0)
            return count ? count : more;
        count += more;
        more = count < max_count && (saw_notification || !sends_first)
                   ? take_sends(cq, max_count - count, completions + count)
                   : 0;
        count += more > 0 ? more : 0;
    } while (saw_notification && count == 0);
    return count;
}

int gated_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    if (!cq || (!cq->gate.device && !cq->notify_qp_number) || max_count <= 0) {
        drive_own_gate(context);
        return context->provider.ops.poll_cq(verbs, max_count, completions);
    }

    int count = poll_both(cq, max_count, completions);
    if (count == 0)
        provider_wait_after_empty_poll(&context->provider,
                                       cq->gate.device ? cq->gate.device : verbs, cq->awaited_cost);
    return count;
}

void gated_cq_arm_hidden(struct gated_cq *cq)
{
    int (*arm)(struct ibv_cq *, int) = cq->context->provider.ops.req_notify_cq;

    if (cq->gate.device && cq->shares_channel)
        arm(cq->gate.device, cq->gate.arming == GATE_ARMED_FOR_ERRORS);
    else if (cq->gate.device && !cq->hidden_is_armed)
        cq->hidden_is_armed = arm(cq->gate.device, 0) == 0;
}

/*
 * A Mellanox adapter raises an event for a completion that is unpolled and that followed the last
 * event. The adapter cannot do so once the gate has taken that completion out of the hidden CQ.
 */
static void report_unpolled_on_shared_channel(struct gated_cq *cq)
{
    if (cq->gate.has_unreported && cq->gate.head != cq->gate.tail)
        cq->gate.has_unreported = !gated_flush_notification(cq);
}

int gated_req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    verbs = gated_cq_resolve(verbs);
    if (!cq || !verbs->channel)
        return context->provider.ops.req_notify_cq(verbs, solicited_only);

    struct thread_gate *gate = gated_cq_lock(cq);
    uint64_t now_ns = thread_gate_begin_call(gate);
    bool has_sends = cq->gate.device;
    /* Reap first, because completions from before the arming must raise no event. */
    if (has_sends)
        gate_reap(&gate->gate, &cq->gate, now_ns);

    int error = context->provider.ops.req_notify_cq(verbs, solicited_only);
    /* A hidden CQ on the program's channel keeps the stronger arming by itself. */
    if (!error && (cq->gate.arming != GATE_ARMED || (cq->shares_channel && has_sends)))
        cq->gate.arming = solicited_only ? GATE_ARMED_FOR_ERRORS : GATE_ARMED;
    if (!error && has_sends) {
        if (cq->shares_channel && !solicited_only)
            report_unpolled_on_shared_channel(cq);
        gated_cq_arm_hidden(cq);
        gate_reap(&gate->gate, &cq->gate, now_ns);
        if (context->provider.arming_fires_if_not_empty)
            gate_notify_unpolled(&gate->gate, &cq->gate);
    }
    thread_gate_end_call(gate);
    return error;
}
