/* A gated context and its objects. */
#pragma once

#include "base/spinlock.h"
#include "tenant/gate/gate.h"
#include "tenant/wrapper/daemon_link.h"
#include "tenant/wrapper/progress_thread.h"

#define GATED_MAX_PORTS 4
/* Completions that are taken in one poll. */
#define GATED_POLL_BATCH 16
/* A program that always finds a send completion must still get to see its receives. */
#define MAX_SEND_STREAK 64

struct gated_context {
    /* Over the gate, and every gated object's part in the data path. No verb blocks under it. */
    struct spinlock lock;
    atomic_bool has_work; /* gate_has_work(), as of the last unlock. */
    struct gate gate;
    struct progress_thread progress;
    struct table
        cqs; /* By handle: the program's CQ, and the gate's own, both lead to a gated_cq. */
    struct list all_cqs; /* Under `control`. */
    struct ibv_context *verbs;
    bool is_soft;
    bool arming_fires_if_not_empty; /* Arming a CQ that is not empty raises its event at once. */
    /* What the context's own pointers were. */
    struct ibv_context_ops original;
    struct ibv_qp *(*original_create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
    struct ibv_cq_ex *(*original_create_cq_ex)(struct ibv_context *, struct ibv_cq_init_attr_ex *);
    typeof(((struct verbs_context *)0)->query_device_ex) original_query_device_ex;

    pthread_mutex_t control; /* Over the making of hidden objects, and the memberships. */
    struct daemon_link ports[GATED_MAX_PORTS];
    uint32_t port_count;
    uint32_t max_qp_wr, max_cqe, max_message_bytes;
    struct ibv_pd *pd;                /* For hidden QPs. */
    struct ibv_comp_channel *channel; /* For hidden CQs. */
    struct gate_control preemption;
};

struct gated_cq {
    struct gate_cq gate; /* Its device CQ is made with the first QP that sends here. */
    struct gated_context *context;
    struct list link;
    struct ibv_cq *verbs;
    uint32_t senders;
    /* Two hints, which any poller uses with no lock and in relaxed order. */
    _Atomic uint32_t send_streak;  /* Send completions handed over since the real CQ was polled. */
    _Atomic uint64_t awaited_cost; /* What was in flight at the last poll. */
    bool hidden_is_armed;
    /* A QP in error. A request on it is flushed into the real CQ, which raises the real event. */
    struct ibv_qp *notify_qp;
    uint32_t notify_qp_number;

    /* For an extended CQ. */
    uint64_t timestamp_flags;
    struct ibv_cq_ex original;
    struct spinlock poll_lock;  /* From start_poll to end_poll. */
    bool provider_poll_is_open; /* The real CQ's session has been started. */
    bool current_is_from_gate;  /* The current completion is `current`, and not the real CQ's. */
    struct gate_completion current;
};

struct gated_qp {
    struct gate_qp gate;
    struct gated_context *context;
    struct gated_cq *cq;
    struct wr_builder *builder; /* For ibv_wr_*, or NULL. */
};

/* By `async_fd`, which no two open contexts share. */
extern struct table gated_contexts;

/* Each returns NULL for an object that is not gated. */
static inline struct gated_context *gated_context_of(const struct ibv_context *verbs)
{
    return table_get(&gated_contexts, verbs->async_fd);
}

static inline struct gated_cq *gated_cq_in(struct gated_context *context,
                                           const struct ibv_cq *verbs)
{
    return context ? table_get(&context->cqs, verbs->handle) : NULL;
}

static inline struct gated_qp *gated_qp_in(struct gated_context *context,
                                           const struct ibv_qp *verbs)
{
    struct gate_qp *qp = context ? table_get(&context->gate.qps, verbs->handle) : NULL;

    return qp && qp->setup.device == verbs ? container_of(qp, struct gated_qp, gate) : NULL;
}

static inline uint32_t gated_send_streak(const struct gated_cq *cq)
{
    return atomic_load_explicit(&cq->send_streak, memory_order_relaxed);
}

static inline void gated_set_send_streak(struct gated_cq *cq, uint32_t send_streak)
{
    atomic_store_explicit(&cq->send_streak, send_streak, memory_order_relaxed);
}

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
        progress_thread_wake(&context->progress);
}

/* gated_cq.c */

/* Makes the hidden CQ if need be. Hold `context->control`. Returns 0 or a negative errno. */
int gated_cq_add_sender(struct gated_cq *cq);
struct ibv_cq_ex *gated_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init);
/* For a context that is being closed, with the CQ still in it. */
void gated_cq_free(struct gated_cq *cq);

/* gated_device.c */

extern const struct gate_ops gated_gate_ops;

/* Polls the device's CQ, and never waits. `times_ns`, which may be NULL, is for a software one. */
int provider_poll_cq(const struct gated_context *context, struct ibv_cq *cq, int max_count,
                     struct ibv_wc *completions, uint64_t *times_ns);

/* gated_poll.c */

int gated_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions);
int gated_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

/* Keeps held work moving, and takes up to `most` send completions of `cq`, which may be NULL. */
int gated_take_sends(struct gated_context *context, struct gated_cq *cq, int max_count,
                     struct gate_completion *completions);

/* Whether a completion of the real CQ is the notification QP's. If so, it has done its job. */
bool gated_cq_consume_notification(struct gated_cq *cq, enum ibv_wc_status status,
                                   uint32_t qp_number);

/* Asks for an event on the progress thread's channel. Hold the lock. */
void gated_cq_arm_hidden(struct gated_cq *cq);

/* gated_poll_ex.c */

void gated_cq_patch_extended(struct gated_cq *cq);

/* gated_qp.c */

struct ibv_qp *gated_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init);
int gated_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int gated_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind);

/* Gives the device what the QP holds, and some time to send it, as it would have had with no gate.
 */
void gated_qp_drain(struct gated_qp *qp);
void gated_qp_free(struct gated_qp *qp);
