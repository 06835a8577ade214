#include "tenant/wrapper/placement.h"

#include "tenant/wrapper/qp.h"

#define FIRST_MOVE_POSTS UINT64_C(16)

void placement_note_foreign_post(struct gated_cq *cq, pthread_t thread)
{
    struct gated_context *context = cq->context;
    struct cq_placement *placement = &cq->placement;
    uint32_t index = gated_cq_gate(cq)->index;

    if (!context->owners[index]) {
        context->owners[index] = thread;
        return;
    }
    placement->streak = placement->poster == thread ? placement->streak + 1 : 1;
    placement->poster = thread;
    if (placement->streak < FIRST_MOVE_POSTS << placement->moves)
        return;
    placement->streak = 0;
    placement->moves++;
    placement->wanted_by = thread;
    context->has_moves = true;
    gated_wake_progress_thread(&context->progress);
}

/* Returns a gate in which no CQ other than `moving` has QPs, or NULL. */
static struct thread_gate *find_unused_gate(const struct gated_cq *moving)
{
    const struct gated_context *context = moving->context;
    bool is_used[GATED_MAX_GATES] = {0};

    list_for_each (cq, &context->all_cqs, struct gated_cq, link)
        is_used[gated_cq_gate(cq)->index] |= cq != moving && !list_is_empty(&cq->senders);
    if (!is_used[gated_cq_gate(moving)->index])
        return gated_cq_gate(moving);
    for (uint32_t i = 0; i < context->gate_count; i++) {
        if (!is_used[i])
            return context->gates[i];
    }
    return NULL;
}

static struct thread_gate *find_or_add_gate(struct gated_cq *cq, pthread_t thread)
{
    struct gated_context *context = cq->context;
    struct thread_gate *gate = thread_gate_find(context, thread);

    if (!gate)
        gate = find_unused_gate(cq);
    if (!gate && context->gate_count < GATED_MAX_GATES && thread_gate_add(context) == 0)
        gate = context->gates[context->gate_count - 1];
    return gate;
}

/* No other function holds two gates' locks, and `control` keeps two moves apart. */
static void move(struct gated_cq *cq, struct thread_gate *to)
{
    struct thread_gate *from = gated_cq_lock(cq);

    spin_lock(&to->lock);
    thread_gate_begin_call(to);
    list_for_each (qp, &cq->senders, struct gated_qp, sender_link) {
        struct gate_port *port = NULL;

        for (uint32_t i = 0; i < from->port_count; i++) {
            if (qp->gate.port == &from->ports[i].gate)
                port = &to->ports[i].gate;
        }
        gate_qp_move(&qp->gate, &to->gate, port);
    }
    for (uint32_t i = 0; i < from->port_count; i++)
        gid_filter_merge(&to->ports[i].gate.page->peers, &from->ports[i].gate.page->peers);
    gate_cq_move(&cq->gate, &to->gate);
    atomic_store_explicit(&cq->thread_gate, to, memory_order_release);
    thread_gate_end_call(to);
    thread_gate_end_call(from);
    thread_gate_report_qps(to);
    thread_gate_report_qps(from);
}

void placement_move_cqs(struct gated_context *context)
{
    context->has_moves = false;
    list_for_each (cq, &context->all_cqs, struct gated_cq, link) {
        pthread_t thread = atomic_exchange(&cq->placement.wanted_by, 0);
        struct thread_gate *gate = thread ? find_or_add_gate(cq, thread) : NULL;

        if (!gate)
            continue;
        context->owners[gate->index] = thread;
        if (gate != gated_cq_gate(cq))
            move(cq, gate);
    }
}
