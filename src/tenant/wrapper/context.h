/* A gated context and its objects. */
#pragma once

#include "base/clock.h"
#include "base/spinlock.h"
#include "tenant/gate/gate.h"
#include "tenant/wrapper/daemon_link.h"
#include "tenant/wrapper/provider.h"

#define GATED_MAX_PORTS 4

struct progress_thread {
    /* Under the context's lock. */
    uint32_t calls; /* The program's posts and polls. */
    bool has_held;  /* A call has left requests held since the thread last looked. */
    bool is_parked; /* The thread sleeps with no timer, since nothing was held. */

    int wake_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

struct gated_context {
    /* Over the gate, and every gated object's part in the data path. No verb blocks under it. */
    struct spinlock lock;
    atomic_bool has_work; /* gate_has_work(), as of the last unlock. */
    struct gate gate;
    struct progress_thread progress;
    struct table
        cqs; /* By handle: the program's CQ, and the gate's own, both lead to a gated_cq. */
    struct list all_cqs; /* Under `control`. */
    struct provider provider;

    pthread_mutex_t control; /* Over the making of hidden objects, and the memberships. */
    struct daemon_link ports[GATED_MAX_PORTS];
    uint32_t port_count;
    struct ibv_pd *pd;                /* For hidden QPs. */
    struct ibv_comp_channel *channel; /* For hidden CQs. */
    struct gate_control preemption;
};

/* By `async_fd`, which no two open contexts share. */
extern struct table gated_contexts;

/* Each returns NULL for an object that is not gated. */
static inline struct gated_context *gated_context_of(const struct ibv_context *verbs)
{
    return table_get(&gated_contexts, verbs->async_fd);
}

void gated_wake_progress_thread(struct progress_thread *progress);

/* Takes the lock for one of the program's calls, and returns the time to give the gate. */
static inline uint64_t gated_lock(struct gated_context *context)
{
    spin_lock(&context->lock);
    context->progress.calls++;
    return gate_refresh(&context->gate) ? clock_now_ns() : 0;
}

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
