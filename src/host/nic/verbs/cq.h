/* Completion queues, and the channels that announce them. */
#pragma once

#include "abi/queues.h"
#include "host/nic/verbs/context.h"

struct comp_channel {
    struct event_queue events;
    uint32_t users;
};

/* A QP that a WAIT holds up until a CQ has had `count` completions. */
struct cq_waiter {
    struct list link;
    struct job *job;
    uint32_t count;
};

struct cq {
    struct cq_memory memory;
    uint32_t next;   /* The entry to write. */
    uint32_t polled; /* The tenant's index, when last read. */
    struct comp_channel *channel;
    struct list waiters;
    bool has_overrun;
    bool is_timestamped;
    struct ibv_moderate_cq moderation;
    uint32_t deferred_completions; /* Completions that the deferred event stands for. */
    struct timer moderation_timer;
    struct context *context;
    struct event_source completion_event, async_event;
    struct segment *segment, *ring_segment; /* They differ once it has grown. */
    uint32_t users;
};

/* Completes a new CQ, whose events will carry `handle`. */
void cq_init_events(struct cq *cq, uint32_t handle);

/* Only the engine's thread calls the functions below. */

void cq_set_moderation(struct cq *cq, struct ibv_moderate_cq moderation);

/* Wakes the QPs that wait on a CQ which is being destroyed, and drops the CQ's pending events. */
void cq_stop(struct cq *cq);

/* The tenant polls the next entry, so taking its line is a miss. Started early, those overlap. */
static inline void cq_prefetch_next(const struct cq *cq)
{
    __builtin_prefetch(ring_entry(&cq->memory.ring, cq->next), 1);
}

/* Adds a completion; its stamp is ignored. Returns false if the CQ has overrun, which is final. */
bool cq_push(struct cq *cq, const struct cqe *completion, bool solicited);
