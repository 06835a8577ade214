#include "bench/simulator/rpc_node.h"

#include <errno.h>
#include <sys/mman.h>

static struct rpc_node *node_of(const struct rpc_core *core)
{
    return container_of(core, struct rpc_node, core);
}

static void look_up(struct rpc_core *core, struct fv_rpc_session *session)
{
    if (!list_is_linked(&session->user))
        list_append(&node_of(core)->lookups, &session->user);
}

static void forget_session(struct rpc_core *core, struct fv_rpc_session *session)
{
    (void)core;
    list_remove(&session->user);
}

static void delegate(struct rpc_core *core, struct fv_rpc_request *request)
{
    list_append(&node_of(core)->delegated, &request->link);
}

static bool map_chunk(struct pool *pool, size_t index, void *address, uint32_t *key)
{
    (void)pool;
    *key = index;
    return mprotect(address, POOL_CHUNK_BYTES, PROT_READ | PROT_WRITE) == 0;
}

static bool advance(struct protocol *protocol, uint64_t now_ns)
{
    struct rpc_node *node = container_of(protocol, struct rpc_node, core.protocol);
    bool has_progressed = core_advance(protocol, now_ns);

    list_for_each (session, &node->lookups, struct fv_rpc_session, user) {
        const struct node *server = session->directory_entry;

        list_remove(&session->user);
        /* A server that is down does not answer the lookup. */
        session_on_lookup(session, server->protocol ? 0 : -EAGAIN, &server->io.own);
    }
    list_for_each (request, &node->delegated, struct fv_rpc_request, link) {
        list_remove(&request->link);
        request_run(request);
    }
    return has_progressed;
}

int rpc_node_start(struct rpc_node *node, struct fv_rpc_options options)
{
    static const struct rpc_owner owner = {look_up, forget_session, delegate};
    int error = core_resolve_options(&options, &(struct reason){0});

    if (error)
        return error;
    memset(&node->core, 0, sizeof(node->core));
    list_init(&node->lookups);
    list_init(&node->delegated);
    if ((error = core_init(&node->core, &options, &node->node.io, &owner))) {
        core_destroy(&node->core);
        return error;
    }
    node->core.pool.map_chunk = map_chunk;
    node->core.protocol.advance = advance;
    node->node.protocol = &node->core.protocol;
    return 0;
}

void rpc_node_kill(struct rpc_node *node)
{
    if (!node->node.protocol)
        return;
    node_crash(&node->node);
    core_destroy(&node->core);
}

int rpc_node_connect(struct rpc_node *client, struct rpc_node *server,
                     struct fv_rpc_session **session)
{
    int error = session_create(&client->core, client->node.fabric->now_ns, session);

    if (!error)
        (*session)->directory_entry = &server->node;
    return error;
}
