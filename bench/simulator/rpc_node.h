/* The RPC core on a node of the simulated network, with lookups and workers that take no time. */
#pragma once

#include "bench/simulator/fabric.h"
#include "services/rpc/core.h"

struct rpc_node {
    struct node node;
    struct rpc_core core;
    struct list lookups, delegated;
};

/* On a node that is plugged in and down. Returns 0, -EINVAL or -ENOMEM. */
int rpc_node_start(struct rpc_node *node, struct fv_rpc_options options);

/* As if its process were killed. Harmless on one that is down. */
void rpc_node_kill(struct rpc_node *node);

/* As fv_rpc_connect(). */
int rpc_node_connect(struct rpc_node *client, struct rpc_node *server,
                     struct fv_rpc_session **session);
