/* The RMA core on a node of the simulated network, with lookups that take no time. */
#pragma once

#include "bench/simulator/fabric.h"
#include "services/rma/core.h"

struct rma_node {
    struct node node;
    struct rma_core core;
};

/* On a node that is plugged in and down. Returns 0, -EINVAL or -ENOMEM. */
int rma_node_start(struct rma_node *node, struct fv_rma_options options);

/* As if its process were killed. Harmless on one that is down. */
void rma_node_kill(struct rma_node *node);

/* As fv_rma_attach(). NULL without memory. */
struct fv_rma_peer *rma_node_attach(struct rma_node *client, struct rma_node *target);

/* As fv_rma_derive(), for a grant whose other members are set. Its key is wrong if this fails. */
struct fv_rma_grant rma_node_derive(struct rma_node *client, const struct fv_rma_key *region_key,
                                    struct fv_rma_grant grant);
