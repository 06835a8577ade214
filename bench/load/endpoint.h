/* The verbs objects of one process of a load. They last until the process ends. */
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
    /* Requests, or at a responder receives. Only the QP's thread uses these. */
    uint64_t posted, completed;
    uint64_t completed_bytes;
    uint64_t posted_atomics, completed_atomics;
    uint64_t next_request; /* At a responder: the first that may not have come yet. */
};

/* A thread's CQ. QP number `i` belongs to thread `i % threads`. */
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
    struct load_connection *connections; /* The idle ones last. */
    struct ibv_qp_attr path;             /* All that connecting takes, but the peer's number. */
    struct ibv_ah *ah;
};

/* These return 0, or a negative errno with the cause. */

int load_endpoint_open(struct load_endpoint *endpoint, const struct plan *plan,
                       const struct site *site, enum load_role role, struct reason *reason);

/* Swaps addresses with the station at the socket's other end, and connects every QP. */
int load_endpoint_connect(struct load_endpoint *endpoint, int socket, struct reason *reason);

/* Resets a QP that has failed, and connects it again. */
int load_endpoint_reconnect(const struct load_endpoint *endpoint,
                            const struct load_connection *connection, struct reason *reason);

/* Untouched pages, or NULL with a cause. */
void *load_endpoint_allocate(const struct plan *plan, uint64_t size, struct reason *reason);

/* A slot of this end's regions or of the peer's. Slots go round the regions first. */
static inline struct load_region load_endpoint_slot(const struct load_endpoint *endpoint,
                                                    const struct load_region *regions,
                                                    uint64_t slot)
{
    struct load_region region = regions[slot % endpoint->plan->mrs];

    region.address += slot / endpoint->plan->mrs % endpoint->geometry.slots_per_mr *
                      endpoint->geometry.slot_bytes;
    return region;
}

/* With --verify a QP has slots for its requests, then for what comes back or in, then one word. */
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
