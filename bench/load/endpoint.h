/*
 * The verbs objects of one worker process. The worker's main thread creates and connects them
 * before the other threads start. They are never destroyed, and go when the process exits.
 */
#pragma once

#include "bench/load/plan.h"
#include "services/adapter/adapter.h"

#define LOAD_QKEY 0x10ad

enum load_role {
    ROLE_REQUESTER,
    ROLE_RESPONDER,
};

struct load_region {
    uint64_t address;
    uint32_t lkey, rkey;
};

struct load_connection {
    struct ibv_qp *qp;
    uint32_t remote_qpn;
    /* Counts of requests, or of receives at a responder. Only the QP's thread uses the counts. */
    uint64_t posted, completed;
    uint64_t completed_bytes;
    uint64_t posted_atomics, completed_atomics;
    /* At a responder: the index of the first request that has not been checked. */
    uint64_t next_request;
};

/* A thread's CQ. The QP with index `i` belongs to thread `i % threads`. */
struct thread_cq {
    struct ibv_cq *cq;
    struct ibv_comp_channel *channel; /* NULL without --events. */
    bool is_armed;
};

struct load_endpoint {
    const struct plan *plan;
    struct plan_geometry geometry;
    enum load_role role;
    struct adapter adapter;
    struct ibv_pd *pd;
    struct load_region *regions, *peer_regions;
    struct thread_cq *thread_cqs;
    struct load_connection *connections; /* The --idle-qps come last. */
    struct ibv_qp_attr path; /* Every attribute for connecting a QP, except dest_qp_num. */
    struct ibv_ah *ah;       /* NULL unless the transport is UD. */
};

/* These return 0, or a negative errno with the cause. */

int load_endpoint_open(struct load_endpoint *endpoint, const struct plan *plan,
                       const struct adapter_spec *site, enum load_role role, struct reason *reason);

/* Exchanges addresses, keys and QP numbers with the peer on `socket`, and takes every QP to RTS. */
int load_endpoint_connect(struct load_endpoint *endpoint, int socket, struct reason *reason);

/* Resets a QP that has failed, and connects it again. */
int load_endpoint_reconnect(const struct load_endpoint *endpoint,
                            const struct load_connection *connection, struct reason *reason);

/* Maps untouched pages, which are shared with --shared-memory. Returns NULL with the cause. */
void *load_endpoint_allocate(const struct plan *plan, uint64_t size, struct reason *reason);

/*
 * The address and keys of a slot in `regions`, which are this end's or the peer's. Consecutive
 * slots lie in consecutive MRs, so that requests rotate over all MRs.
 */
static inline struct load_region load_endpoint_slot(const struct load_endpoint *endpoint,
                                                    const struct load_region *regions,
                                                    uint64_t slot)
{
    struct load_region region = regions[slot % endpoint->plan->mrs];

    region.address += slot / endpoint->plan->mrs % endpoint->geometry.slots_per_mr *
                      endpoint->geometry.slot_bytes;
    return region;
}

/*
 * With --verify, a QP's slots are: `depth` for its requests, then those for inbound data (READ
 * responses, atomic results and receives), and last the word on which its atomics work.
 */
static inline uint64_t load_endpoint_request_slot(const struct load_endpoint *endpoint, uint64_t qp,
                                                  uint64_t request)
{
    return qp * endpoint->geometry.slots_per_qp + request % endpoint->plan->depth;
}

static inline uint64_t load_endpoint_inbound_slot(const struct load_endpoint *endpoint, uint64_t qp,
                                                  uint64_t number)
{
    uint64_t depth = endpoint->plan->depth, slots = endpoint->geometry.slots_per_qp;

    return qp * slots + depth + number % (slots - depth - 1);
}

static inline uint64_t load_endpoint_word_slot(const struct load_endpoint *endpoint, uint64_t qp)
{
    return (qp + 1) * endpoint->geometry.slots_per_qp - 1;
}

static inline uint8_t *load_endpoint_bytes(const struct load_endpoint *endpoint, uint64_t slot)
{
    return (uint8_t *)load_endpoint_slot(endpoint, endpoint->regions, slot).address;
}
