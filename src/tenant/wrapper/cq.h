/*
 * The life cycle of a gated CQ. The gate must collect send completions whether or not the program
 * polls, and must hide those of its own requests. So gated QPs send their completions to a hidden
 * CQ, and the gate queues in software those that the program should see. Receives complete on the
 * program's CQ as usual.
 *
 * A send completion must also raise the program's event. There are two ways:
 *
 *   - Where a flush raises an event, the gate flushes a request into the program's CQ; see
 *     `notify_qp`. Events are then exactly those that the program would get without the gate.
 *   - Elsewhere the hidden CQ is on the program's channel, and is armed whenever the program's CQ
 *     is. The program receives the hidden CQ's events as events of its own CQ. This way works on
 *     any provider, but the gate's own completions raise events too.
 *
 * The first way is slower than the device, so the event of a reply can overtake the event of its
 * request. A program can tell only if its receives complete on another CQ of the same channel, and
 * ib_send_lat then fails. So if the CQ's first QP is of that kind, the CQ takes the second way. On
 * mlx5 such a CQ still takes the first way for a completion that is unpolled when the CQ is armed.
 *
 * On a provider that reads `qp->send_cq`, the program finds the hidden CQ there. Every verb takes
 * that CQ as an alias of the program's.
 *
 * Any thread may call the verbs. Hidden objects are created and destroyed under the context's
 * `control`, and the gate's state is changed under gated_cq_lock().
 */
#pragma once

#include "tenant/wrapper/thread_gate.h"

/* How many completions are polled at a time. */
#define GATED_POLL_BATCH 16
/* After this many send completions in a row, a poll looks for receives first. */
#define MAX_SEND_STREAK 64

/* See placement.h. */
struct cq_placement {
    /* This thread does not own the CQ's gate, and made the last `streak` posts. */
    pthread_t poster;
    uint64_t streak;
    uint32_t moves;
    _Atomic pthread_t wanted_by; /* The CQ should move to this thread's gate. */
};

struct gated_cq {
    /* `gate.device` is the hidden CQ, which is created with the first gated QP that sends here. */
    struct gate_cq gate;
    struct gated_context *context;
    struct thread_gate *_Atomic thread_gate; /* It changes under `control` and both gates' locks. */
    struct cq_placement placement;
    struct list link;
    struct ibv_cq *verbs; /* The program's CQ. */
    struct list senders;  /* Gated QPs that send here. Under `control`. */
    /* Two hints, which any poller uses with no lock and in relaxed order. */
    _Atomic uint32_t send_streak;  /* Send completions returned since `verbs` was last polled. */
    _Atomic uint64_t awaited_cost; /* What was in flight at the last poll. */
    bool hidden_is_armed;          /* For the progress thread's channel. */
    bool shares_channel;           /* The hidden CQ is on the program's channel. */
    bool is_read_directly; /* The program reads the CQ's memory, so no gated QP may send here. */
    /*
     * A hidden QP in the error state, or NULL. A request that is posted to it is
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
    return context ? table_get(&context->cqs, provider_cq_handle(&context->provider, verbs)) : NULL;
}

/* Returns the program's CQ for an alias, and any other CQ, or NULL, as it is. */
static inline struct ibv_cq *gated_cq_resolve(struct ibv_cq *verbs)
{
    const struct gated_cq *cq = verbs ? gated_cq_in(gated_context_of(verbs->context), verbs) : NULL;

    return cq ? cq->verbs : verbs;
}

/* The result may be out of date unless the CQ is locked, or the caller holds `control`. */
static inline struct thread_gate *gated_cq_gate(const struct gated_cq *cq)
{
    return atomic_load_explicit(&cq->thread_gate, memory_order_acquire);
}

/* Locks the gate that serves the CQ and its QPs, and returns that gate. */
static inline struct thread_gate *gated_cq_lock(const struct gated_cq *cq)
{
    for (;;) {
        struct thread_gate *gate = gated_cq_gate(cq);

        spin_lock(&gate->lock);
        if (likely(gate == gated_cq_gate(cq)))
            return gate;
        spin_unlock(&gate->lock);
    }
}

static inline void gated_cq_unlock(const struct gated_cq *cq)
{
    spin_unlock(&gated_cq_gate(cq)->lock);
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

/*
 * Creates the hidden objects that a sending QP needs, unless they exist. Hold `context->control`.
 * Returns 0 or a negative errno.
 */
int gated_cq_prepare_for_sender(struct gated_cq *cq, const struct ibv_cq *receive_cq);

/*
 * Records that the program is about to read the CQ's memory. Returns false if that is too late,
 * because gated QPs already send their completions to the hidden CQ.
 */
bool gated_cq_hand_over(struct ibv_cq *verbs);

/* Frees the wrapper's part of a CQ that remains when its context is closed. */
void gated_cq_free(struct gated_cq *cq);
