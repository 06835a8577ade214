/*
 * The wrapper puts the gate (tenant/gate) in front of any verbs device. The program gets the
 * provider's own objects with a few function pointers replaced, so that vendor libraries still
 * recognize them. The wrapper's state is in side tables, indexed by handle. A gated_NAME function
 * that is named after a verb has that verb's signature and error convention.
 *
 * This module holds a gated context's state. The mutex `control` covers creating and destroying
 * hidden objects, moving CQs between gates, and joining the daemon. The data path takes only the
 * spinlock of one gate (thread_gate.h), which nests inside `control`.
 */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/spinlock.h"
#include "base/table.h"
#include "tenant/common/object_set.h"
#include "tenant/wrapper/provider.h"

#define GATED_MAX_PORTS 4
/* Any further threads share gates. */
#define GATED_MAX_GATES 64
/* The handles of gated QPs and CQs are below this. */
#define GATED_HANDLES (1 << 22)

/* See progress_thread.h. */
struct progress_thread {
    int wake_fd; /* An eventfd. */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

struct gated_context {
    struct provider provider;
    const struct gate_ops *gate_ops;
    uint32_t port_count;
    struct table qps; /* Of struct gated_qp. It changes under `control`. */
    /* Maps the handles of a program's CQ and of its hidden CQ to their struct gated_cq. */
    struct table cqs;
    struct spinlock cqs_lock; /* Covers changes to `cqs`. */

    /* A gate is complete before `gate_count` includes it. See placement.h for the owners. */
    _Atomic uint32_t gate_count;
    struct thread_gate *gates[GATED_MAX_GATES];
    _Atomic pthread_t owners[GATED_MAX_GATES];
    atomic_bool has_moves;    /* Some CQ should move to another gate. */
    atomic_bool has_overruns; /* See gated_report_overruns(). */

    struct progress_thread progress;
    atomic_bool has_ungated_qp;
    struct object_set charged_objects; /* See accounting.h. */

    pthread_mutex_t control;
    struct list all_cqs;
    struct list waiting_ahs; /* See ah.h. */
    uint32_t waiting_ah_count;
    struct ibv_pd *pd;                /* For hidden QPs. */
    struct ibv_comp_channel *channel; /* For hidden CQs. */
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
