/*
 * The table in force, and what it means for each QP. The rules are run when a QP is connected or
 * the table changes, and once for each pair of addresses on UD. The data path reads only the
 * results.
 */
#pragma once

#include <pthread.h>

#include "host/nic/engine/engine.h"
#include "host/nic/overlay/keyring.h"
#include "host/nic/overlay/remote_members.h"

#define OVERLAY_FLOWS 4096

struct link;

/* What the table says of datagrams from one address to another. */
struct flow_entry {
    uint32_t generation, network;
    union ibv_gid from, to;
    const struct net_location *source, *destination; /* NULL if the network has none such. */
    bool is_allowed;
};

struct overlay {
    struct engine *engine;
    pthread_rwlock_t lock; /* For others than the engine, which never takes it. */
    const struct net_table *table;
    uint32_t generation;     /* Of the table. Never zero while there is one. */
    struct link *link;       /* This host's, while it carries any network. */
    struct keyring *keyring; /* NULL while it has no tunnel to a daemon, or cannot have one. */
    /* Other threads than the engine hold this to sign. A change of `keyring` holds both locks. */
    pthread_mutex_t keyring_lock;
    struct timer challenge_timer; /* Sends the challenges that are due. */
    struct flow_entry flows[OVERLAY_FLOWS];
    struct remote_members remote_members;
};

/* The connection that rdma_cm has made for a QP. */
struct acl_service {
    union ibv_gid peer;
    uint16_t port; /* The listener's. Zero: there is none. */
    bool is_passive;
};

/* A QP's part. On a connected one, the sets of operations that it may not ask, or be asked. */
struct qp_acl {
    uint8_t denied_out, denied_in;
    struct acl_service service;
    struct flow_entry last_flow; /* On UD. */
};

/* For other threads than the engine's. The table is NULL if there is none. */
static inline const struct net_table *overlay_lock(struct overlay *overlay)
{
    pthread_rwlock_rdlock(&overlay->lock);
    return overlay->table;
}

static inline void overlay_unlock(struct overlay *overlay)
{
    pthread_rwlock_unlock(&overlay->lock);
}

void overlay_init(struct overlay *overlay, struct engine *engine);

/* Only the engine's thread calls this. The entry is valid until the next call. */
const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to);
