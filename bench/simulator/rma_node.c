#include "bench/simulator/rma_node.h"

#include "cipher/entropy.h"

static void look_up(struct fv_rma_peer *peer)
{
    const struct node *target = peer->directory_entry;

    peer_set_target(peer, &target->io.own);
}

int rma_node_start(struct rma_node *node, struct fv_rma_options options)
{
    uint64_t incarnation = node->node.io.own.incarnation;
    struct rma_seed seed = {
        {{{incarnation, ~incarnation}}, entropy_draw}, 3 * incarnation, 5 * incarnation};
    int error = rma_resolve_options(&options, &(struct reason){0});

    if (error)
        return error;
    memset(&node->core, 0, sizeof(node->core));
    if ((error = rma_init(&node->core, &options, &node->node.io, &seed))) {
        rma_destroy(&node->core);
        return error;
    }
    node->core.look_up = look_up;
    node->node.protocol = &node->core.protocol;
    return 0;
}

void rma_node_kill(struct rma_node *node)
{
    if (!node->node.protocol)
        return;
    node_crash(&node->node);
    rma_destroy(&node->core);
}

struct fv_rma_peer *rma_node_attach(struct rma_node *client, struct rma_node *target)
{
    struct fv_rma_peer *peer = peer_create(&client->core);

    if (peer) {
        peer->directory_entry = &target->node;
        look_up(peer);
    }
    return peer;
}

struct fv_rma_grant rma_node_derive(struct rma_node *client, const struct fv_rma_key *region_key,
                                    struct fv_rma_grant grant)
{
    struct key_binding binding = {.client = grant.client, grant.region, grant.operation};

    memcpy(binding.gid, client->node.io.own.address.gid, sizeof(binding.gid));
    cipher_derive(client->core.ciphers.cmac, region_key, &binding, &grant.key);
    return grant;
}
