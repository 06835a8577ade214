/* Runs the RMA core on a node of the simulated network. Address lookups take no time. */
#pragma once

#include "bench/simulator/fabric.h"
#include "services/rma/core.h"

struct rma_node {
    struct node node;
    struct rma_core core;
};

/*
 * Starts the core on a node that fabric_add() has added and that is down. Returns 0, -EINVAL or
 * -ENOMEM.
 */
int rma_node_start(struct rma_node *node, struct fv_rma_options options);

/* Acts as if the node's process were killed. Does nothing if the node is down. */
void rma_node_kill(struct rma_node *node);

/* As fv_rma_attach(). Returns NULL if memory is short. */
struct fv_rma_peer *rma_node_attach(struct rma_node *client, struct rma_node *target);

/* As fv_rma_derive(): returns `grant` with its key filled in. A failure leaves a wrong key. */
struct fv_rma_grant rma_node_derive(struct rma_node *client, const struct fv_rma_key *region_key,
                                    struct fv_rma_grant grant);
