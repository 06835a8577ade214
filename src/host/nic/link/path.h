/*
 * A path is the state that one tenant's connected QPs share toward one other host. The tenant's UD
 * QPs share one more path, for all destinations. Each path sends from a socket of its own. So
 * packets that are stuck waiting for a dead host fill no other path's socket buffer, and routers
 * that balance by UDP port can spread the paths.
 *
 * Session threads get and put paths, under the link's lock. Only the engine's thread uses the
 * members of a path.
 */
#pragma once

#include "host/nic/link/remote_host.h"
#include "host/nic/link/tx_socket.h"
#include "host/nic/port/port.h"
#include "sched/throttle.h"

struct path {
    struct remote_host *remote_host; /* Shared by all tenants that send to the host. */
    /*
     * Where the path's QPs wait for the host's window. Each tenant has its own if the isolation is
     * `engine`.
     */
    struct wait_queue *wait_queue;
    struct tx_socket tx_socket;
    struct throttle throttle; /* The rate limit that CNPs impose. */
};

/*
 * Finds or creates a path, and takes a reference. The tenant's port must have a link. `address` is
 * NULL for UD. Returns 0 or a negative errno, which is -EMFILE if the account already has its share
 * of the link's paths.
 */
int path_get(struct port_tenant *tenant, const union ibv_gid *address, struct path **path);

/* Drops a reference. The engine must have dequeued the caller's waiters. Takes NULL. */
void path_put(struct path *path);

/*
 * Moves the link's paths to the wait queues that their ports' isolation now asks for. Any thread
 * but the engine's may call this.
 */
void paths_follow_isolation(struct link *link, struct engine *engine);
