/*
 * The wrapper puts the gate (tenant/gate) in front of any verbs device. The program gets the
 * provider's own objects with a few function pointers replaced, so that vendor libraries still
 * recognize them. The wrapper's state is in side tables, indexed by handle. A gated_NAME function
 * that is named after a verb has that verb's signature and error convention.
 *
 * This module holds a gated context's state. The program's threads and the progress thread share
 * it, under two locks:
 *
 * - `control`, a mutex, covers creating and destroying hidden objects, and joining the daemon.
 * - `lock`, a spinlock that nests inside `control`, covers the gate and the data-path state of
 *   every gated CQ and QP. Nothing sleeps under it.
 */
#pragma once

#include "base/clock.h"
#include "base/spinlock.h"
#include "tenant/gate/gate.h"
#include "tenant/wrapper/daemon_link.h"
#include "tenant/wrapper/provider.h"

#define GATED_MAX_PORTS 4

/* See progress_thread.h. */
struct progress_thread {
    /* Under the context's lock. */
    uint32_t calls; /* Counts the program's posts and polls. */
    bool has_held;  /* A call has left requests held since the thread's last check. */
    bool is_parked; /* The thread sleeps with no timeout, because nothing was held. */

    int wake_fd; /* An eventfd. */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

struct gated_context {
    struct spinlock lock;
    atomic_bool has_work; /* gate_has_work(), as of the last unlock. */
    struct gate gate;
    struct progress_thread progress;
    /* Maps the handles of a program's CQ and of its hidden CQ to their struct gated_cq. */
    struct table cqs;
    struct list all_cqs; /* Under `control`. */
    struct provider provider;
    atomic_bool has_ungated_qp;

    pthread_mutex_t control;
    struct daemon_link ports[GATED_MAX_PORTS];
    uint32_t port_count;
    struct list waiting_ahs; /* See ah.h. */
    uint32_t waiting_ah_count;
    struct ibv_pd *pd;                /* For hidden QPs. */
    struct ibv_comp_channel *channel; /* For hidden CQs. */
    struct gate_control preemption;   /* Only in the mode `preempt`. */
};

/* Indexed by `async_fd`, which no two open contexts share. Read with no lock. */
extern struct table gated_contexts;

/* Returns NULL for a context that is not gated. */
static inline struct gated_context *gated_context_of(const struct ibv_context *verbs)
{
    return table_get(&gated_contexts, verbs->async_fd);
}

/* Tells the user, once for each context, that a QP passes the gate by. */
void gated_note_ungated_qp(struct gated_context *context);

void gated_wake_progress_thread(struct progress_thread *progress);

/*
 * Takes `lock` for one of the program's calls, and loads any new policy. Returns the time to pass
 * to the gate, which is zero if the gate has nothing to time.
 */
static inline uint64_t gated_lock(struct gated_context *context)
{
    spin_lock(&context->lock);
    context->progress.calls++;
    return gate_refresh(&context->gate) ? clock_now_ns() : 0;
}

/* Releases `lock`, and wakes a parked progress thread if requests are left held. */
static inline void gated_unlock(struct gated_context *context)
{
    bool has_work = gate_has_work(&context->gate);
    bool must_wake = has_work && context->progress.is_parked;

    atomic_store_explicit(&context->has_work, has_work, memory_order_relaxed);
    context->progress.has_held |= has_work;
    if (unlikely(must_wake))
        context->progress.is_parked = false;
    spin_unlock(&context->lock);
    if (unlikely(must_wake))
        gated_wake_progress_thread(&context->progress);
}
