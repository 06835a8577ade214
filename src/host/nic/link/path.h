/*
 * All that one tenant's QPs share on their way to one other host; or, for its UD QPs, to any. Each
 * path sends from a socket of its own, so packets that are stuck before a dead host use up nobody
 * else's buffer, and routers that balance by port can spread paths.
 */
#pragma once

#include "host/nic/link/remote_host.h"
#include "host/nic/link/tx_socket.h"
#include "host/nic/port/port.h"
#include "sched/throttle.h"

struct path {
    struct remote_host *remote_host;
    struct wait_queue *wait_queue; /* The tenant's own, unless the port does not isolate. */
    struct tx_socket tx_socket;
    struct throttle throttle;
};

/*
 * Finds or makes one, on a port that has a link. `address` is NULL for UD. Not for the engine's
 * thread. Returns 0 or a negative errno: -EMFILE if the account has its part of them.
 */
int path_get(struct port_tenant *tenant, const union ibv_gid *address, struct path **path);

/* The engine must have withdrawn the caller's waiters. Takes NULL. */
void path_put(struct path *path);
