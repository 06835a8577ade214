/*
 * Address handles. The daemon checks a handle's route but does not store it: each datagram's WQE
 * carries a copy. Any thread may call the verbs, which take process_lock().
 */
#pragma once

#include "abi/queues.h"
#include "tenant/fv0/core/context.h"

struct soft_ah {
    struct ibv_ah verbs;
    struct route route;
    struct list link; /* In its context. */
};

static inline struct soft_ah *soft_ah_of(struct ibv_ah *verbs)
{
    return container_of(verbs, struct soft_ah, verbs);
}

/* A path's static rate in Mb/s. Zero is no limit. */
uint32_t ah_rate_mbps(const struct ibv_ah_attr *path);

/* Whether a handle of this PD exists. Hold process_lock(). */
bool ah_uses_pd(const struct ibv_pd *pd);

struct ibv_ah *soft_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *path);
int soft_init_ah_from_wc(struct ibv_context *verbs, uint8_t port, struct ibv_wc *completion,
                         struct ibv_grh *header, struct ibv_ah_attr *path);
struct ibv_ah *soft_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *completion,
                                      struct ibv_grh *header, uint8_t port);
int soft_destroy_ah(struct ibv_ah *verbs);
