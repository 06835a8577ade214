/* HDR */
#pragma once

#include "tenant/wrapper/context.h"

/* Completions that are taken in one poll. */
#define GATED_POLL_BATCH 16
/* A program that always finds a send completion must still get to see its receives. */
#define MAX_SEND_STREAK 64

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

/* Makes the hidden CQ if need be. Hold `context->control`. Returns 0 or a negative errno. */
int gated_cq_add_sender(struct gated_cq *cq);

/* For a context that is being closed, with the CQ still in it. */
void gated_cq_free(struct gated_cq *cq);
