/* A shared receive queue of a software device. */
#pragma once

#include "abi/queues.h"
#include "tenant/fv0/core/context.h"

struct soft_srq {
    struct ibv_srq verbs;
    struct spinlock lock; /* Over posting. */
    uint32_t posted;
    uint32_t taken; /* The engine's index, when last read. */
    uint32_t depth, max_sges;
    struct srq_memory memory;
    struct arena_block block;
    uint32_t async_events; /* Handed to the program. */
};

static inline struct soft_srq *soft_srq_of(struct ibv_srq *verbs)
{
    return container_of(verbs, struct soft_srq, verbs);
}

struct ibv_srq *soft_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
int soft_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask);
int soft_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes);
int soft_destroy_srq(struct ibv_srq *verbs);
