/*
 * Completion queues and completion channels. The engine's thread is the only producer of a CQ, and
 * publishes each CQE with a release store of the CQE's stamp. A session thread creates and frees
 * both kinds of object, and maintains `users` and the segments.
 */
#pragma once

#include "abi/queues.h"
#include "host/nic/verbs/context.h"

struct comp_channel {
    struct event_queue events;
    uint32_t users;
};

/* A QP whose WAIT request is blocked until a CQ has had `count` completions. */
struct cq_waiter {
    struct list link;
    struct job *job;
    uint32_t count;
};

struct cq {
    struct cq_memory memory;
    uint32_t next;   /* The producer index. */
    uint32_t polled; /* The tenant's consumer index, as last read. */
    struct comp_channel *channel;
    struct list waiters;
    bool has_overrun;
    bool is_timestamped;
    struct ibv_moderate_cq moderation;
    uint32_t deferred_completions; /* The completions that the deferred event will report. */
    struct timer moderation_timer;
    struct context *context;
    struct event_source completion_event, async_event;
    struct segment *segment, *ring_segment; /* These differ once the CQ has been resized. */
    uint32_t users;
};

/* Finishes initializing a new CQ, whose events will carry `handle`. */
void cq_init_events(struct cq *cq, uint32_t handle);

/* Only the engine's thread calls the functions below. */

void cq_set_moderation(struct cq *cq, struct ibv_moderate_cq moderation);

/* Makes the CQ refuse all further completions, and raises its error event once. */
void cq_overrun(struct cq *cq);

/* Wakes the QPs that wait on a CQ which is being destroyed, and drops the CQ's pending events. */
void cq_stop(struct cq *cq);

/*
 * The tenant polls the next CQE's cache line, so writing the CQE is a cache miss. Prefetching the
 * line overlaps that miss with the request's other work.
 */
static inline void cq_prefetch_next(const struct cq *cq)
{
    __builtin_prefetch(ring_entry(&cq->memory.ring, cq->next), 1);
}

/*
 * Adds a completion, ignoring its stamp. Returns false if the CQ has overrun, which is permanent.
 */
bool cq_push(struct cq *cq, const struct cqe *completion, bool solicited);
