/*
 * The life cycle of a gated CQ. The gate must collect send completions whether or not the program
 * polls, and must hide those of its own requests. So gated QPs send their completions to a hidden
 * CQ, and the gate queues in software those that the program should see. Receives complete on the
 * program's CQ as usual.
 *
 * Any thread may call the verbs. Hidden objects are created and destroyed under the context's
 * `control`, and the gate's state is changed under its `lock`.
 */
#pragma once

#include "tenant/wrapper/context.h"

/* How many completions are polled at a time. */
#define GATED_POLL_BATCH 16
/* After this many send completions in a row, a poll looks for receives first. */
#define MAX_SEND_STREAK 64

struct gated_cq {
    /* `gate.device` is the hidden CQ, which is created with the first gated QP that sends here. */
    struct gate_cq gate;
    struct gated_context *context;
    struct list link;
    struct ibv_cq *verbs; /* The program's CQ. */
    uint32_t senders;     /* Gated QPs that send here. Under `control`. */
    /* Two hints, which any poller uses with no lock and in relaxed order. */
    _Atomic uint32_t send_streak;  /* Send completions returned since `verbs` was last polled. */
    _Atomic uint64_t awaited_cost; /* What was in flight at the last poll. */
    bool hidden_is_armed;
    /*
     * A hidden QP in the error state, if the CQ has a channel. A request that is posted to it is
     * flushed into the program's CQ, which raises the provider's own event. The gate signals
     * completions that wait in software in this way, and polling drops the flushed entry.
     */
    struct ibv_qp *notify_qp;
    uint32_t notify_qp_number;

    /* For an extended CQ. */
    uint64_t timestamp_flags;
    struct ibv_cq_ex original;  /* The provider's functions. */
    struct spinlock poll_lock;  /* Held from ibv_start_poll() to ibv_end_poll(). */
    bool provider_poll_is_open; /* The provider's start_poll() awaits its end_poll(). */
    bool current_is_from_gate;  /* The readers return `current`, and not the provider's entry. */
    struct gate_completion current;
};

/* Takes a program's CQ or a hidden CQ. Returns NULL if it is not gated or `context` is NULL. */
static inline struct gated_cq *gated_cq_in(struct gated_context *context,
                                           const struct ibv_cq *verbs)
{
    return context ? table_get(&context->cqs, verbs->handle) : NULL;
}

static inline uint32_t gated_send_streak(const struct gated_cq *cq)
{
    return atomic_load_explicit(&cq->send_streak, memory_order_relaxed);
}

static inline void gated_set_send_streak(struct gated_cq *cq, uint32_t send_streak)
{
    atomic_store_explicit(&cq->send_streak, send_streak, memory_order_relaxed);
}

struct ibv_cq *gated_create_cq(struct ibv_context *context, int depth, void *cq_context,
                               struct ibv_comp_channel *channel, int vector);
struct ibv_cq_ex *gated_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init);
int gated_resize_cq(struct ibv_cq *verbs, int depth);
int gated_destroy_cq(struct ibv_cq *verbs);
int gated_get_async_event(struct ibv_context *context, struct ibv_async_event *event);

/*
 * Counts a sending QP, and creates the hidden objects for the first. Hold `context->control`.
 * Returns 0 or a negative errno.
 */
int gated_cq_add_sender(struct gated_cq *cq);

/* Frees the wrapper's part of a CQ that remains when its context is closed. */
void gated_cq_free(struct gated_cq *cq);
