/*
 * The table in force, and what it means for each QP. The rules are run when a QP is connected or
 * the table changes, and once for each pair of addresses on UD. The data path reads only the
 * results.
 */
#pragma once

#include <pthread.h>

#include "host/net/table.h"
#include "host/nic/remote_members.h"
#include "host/nic/timer.h"
#include "host/nic/udp.h"

#define OVERLAY_FLOWS 4096

struct engine;
struct keyring;
struct link;
struct qp;
struct vport;

/* What the table says of datagrams from one address to another. */
struct flow_entry {
    uint32_t generation, network;
    union ibv_gid from, to;
    const struct net_location *source, *destination; /* NULL if the network has none such. */
    bool passes;
};

struct overlay {
    pthread_rwlock_t lock; /* For others than the engine, which never takes it. */
    const struct net_table *table;
    uint32_t generation;     /* Of the table. Never zero while there is one. */
    struct link *link;       /* This host's, while it carries any network. */
    struct keyring *keyring; /* NULL while it has no tunnel to a daemon, or cannot have one. */
    /* Other threads than the engine hold this to sign. A change of `keyring` holds both locks. */
    pthread_mutex_t keyring_lock;
    struct timer challenging; /* Sends the challenges that are due. */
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
    struct flow_entry latest; /* On UD. */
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

/* A table that is ready to be put in force. */
struct overlay_update {
    const struct net_table *table;
    struct link *link;
    struct udp_socket socket; /* Its descriptor is negative if it could not be opened. */
    struct keyring *keyring;
};

/*
 * One thread at a time calls these. The first opens the socket that the table needs, reads the
 * secret if the table has the first tunnel to a daemon, and returns 0 or a negative errno with the
 * cause. One of the others must follow, and either may after a failure.
 */
int overlay_prepare(struct engine *engine, const struct net_table *table, const char *secret_path,
                    struct overlay_update *update, struct reason *reason);
void overlay_abandon(struct overlay_update *update);
/* When it returns, the former table is unused, and each QP that this one forbids has failed. */
void overlay_install(struct engine *engine, struct overlay_update *update);

/* Tells the QP of that number, if it has this vport. */
void overlay_note_service(struct engine *engine, const struct vport *vport, uint32_t qp_number,
                          const struct acl_service *service);

/* The rest run on the engine's thread. */

/* Good until the next call. */
const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to);

/* Call when a QP has been given an address. Returns whether anything can pass. */
bool qp_acl_update(struct qp *qp);

/* Where a connected QP's path leads, in its network. */
const union ibv_gid *qp_peer_address(const struct qp *qp);
