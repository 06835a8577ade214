/*
 * Runs the RPC core on a node of the simulated network. Address lookups and worker threads are
 * replaced by lists, which each iteration of the node's loop serves in no time.
 */
#pragma once

#include "bench/simulator/fabric.h"
#include "services/rpc/core.h"

struct rpc_node {
    struct node node;
    struct rpc_core core;
    struct list lookups, delegated; /* Sessions to look up, and requests for a worker thread. */
};

/*
 * Starts the core on a node that fabric_add() has added and that is down. Returns 0, -EINVAL or
 * -ENOMEM.
 */
int rpc_node_start(struct rpc_node *node, struct fv_rpc_options options);

/* Acts as if the node's process were killed. Does nothing if the node is down. */
void rpc_node_kill(struct rpc_node *node);

/* As fv_rpc_connect(). */
int rpc_node_connect(struct rpc_node *client, struct rpc_node *server,
                     struct fv_rpc_session **session);
