/* A completion queue of a software device. */
#pragma once

#include "abi/queues.h"
#include "tenant/verbs/context.h"

/* A completion that is being kept back until an answer lands. */
struct hold {
    const _Atomic uint32_t *writes_landed;
    uint32_t landed_at_post;
    uint64_t held_ns;
};

struct soft_cq {
    struct ibv_cq verbs;
    struct soft_context *context;
    struct cq_memory memory;
    struct spinlock lock;  /* Over polling, and the two lists. */
    _Atomic uint32_t next; /* The entry to read. An empty poll reads it with no lock. */
    /* Hints for waiting.c. */
    bool program_sleeps; /* It has a channel, and so its own way to wait. */
    atomic_bool is_holding;
    struct hold hold;
    _Atomic uint32_t empty_polls;
    _Atomic uint64_t backlog_bytes;

    struct list senders, receivers; /* The work queues that complete here. */
    struct arena_block block;
    uint32_t completion_events, async_events; /* Handed to the program. */
};

static inline struct soft_cq *soft_cq_of(struct ibv_cq *verbs)
{
    return container_of(verbs, struct soft_cq, verbs);
}

/* Voids the unpolled completions of a QP that has been reset or destroyed. Hold `cq->lock`. */
void cq_void_completions(struct soft_cq *cq, uint32_t qp_handle);
