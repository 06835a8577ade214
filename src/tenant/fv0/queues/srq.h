/*
 * A shared receive queue of a software device. Any thread may call the verbs, which take
 * process_lock(). Posting, in post.c, takes only the SRQ's spinlock.
 */
#pragma once

#include "tenant/fv0/mr/staging.h"
#include "tenant/fv0/queues/cq.h"

struct soft_srq {
    struct ibv_srq verbs;
    struct spinlock lock; /* Covers the members from `posted` to `memory`. */
    uint32_t posted;
    uint32_t taken; /* A cached copy of the engine's consumer index. */
    uint32_t depth, max_sges;
    struct srq_memory memory;
    struct arena_block block;
    uint32_t async_events; /* How many events the program has been given. */

    /* The members below are only for an XRC SRQ. */
    struct soft_cq *cq; /* NULL for an ordinary SRQ. */
    uint32_t number;
    struct failed_write failed_write;
};

static inline struct soft_srq *soft_srq_of(struct ibv_srq *verbs)
{
    return container_of(verbs, struct soft_srq, verbs);
}

struct ibv_srq *soft_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
struct ibv_srq *soft_create_srq_ex(struct ibv_context *verbs, struct ibv_srq_init_attr_ex *init);
int soft_get_srq_num(struct ibv_srq *verbs, uint32_t *number);
int soft_modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask);
int soft_query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes);
int soft_destroy_srq(struct ibv_srq *verbs);
