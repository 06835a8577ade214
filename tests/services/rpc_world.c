#include "rpc_world.h"

#include <errno.h>
#include <stdlib.h>

#include "services/pattern.h"
#include "services/require.h"

#define KILLED 2

struct world world;

static uint32_t number_of(const struct call_record *call_record)
{
    return call_record - world.calls;
}

static void respond(struct call_record *call_record, struct fv_rpc_request *request)
{
    struct pool *pool = &request->core->pool;
    void *lent = call_record->uses_pool ? pool_alloc(pool, call_record->response_size) : NULL;
    void *bytes = lent ? lent : malloc(call_record->response_size + 1);

    pattern_fill(bytes, call_record->response_size, ~number_of(call_record));
    request_set_response(request, bytes, call_record->response_size, true);
    request_answer(request);
    pool_release(pool, lent);
    if (!lent)
        free(bytes);
}

/* A call's type is its number, so that even an empty request identifies its call. */
static void handle(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    struct call_record *call_record = context;

    call_record->runs++;
    REQUIRE(world.is_forged || call_record->runs == 1);
    REQUIRE(world.is_forged || (size == call_record->request_size &&
                                pattern_holds(data, size, number_of(call_record))));
    if (call_record->answer_mode == ANSWER_LATER && !call_record->held)
        call_record->held = request;
    else
        respond(call_record, request);
}

void world_answer(struct call_record *call_record)
{
    if (call_record->held)
        respond(call_record, call_record->held);
    call_record->held = NULL;
}

static void set_handler(struct call_record *call_record)
{
    struct handler handler = {handle, call_record, call_record->answer_mode == ANSWER_ON_WORKER};

    if (call_record->answer_mode != NO_HANDLER && world.server.node.protocol)
        REQUIRE(!server_set_handler(&world.server.core.server, number_of(call_record), handler));
}

static void take_buffers_back(struct call_record *call_record, int status)
{
    call_record->status = status;
    memset(call_record->request, POISON, call_record->request_size);
    if (call_record->uses_pool)
        pool_release(&call_record->client->pool, call_record->request);
    else
        free(call_record->request);
    free(call_record->response);
    world.unfinished--;
}

static void finish(int status, const void *response, size_t size, void *context)
{
    struct call_record *call_record = context;

    REQUIRE(call_record->status == UNFINISHED);
    REQUIRE(world.is_forged || status ||
            (size == call_record->response_size &&
             pattern_holds(response, size, ~number_of(call_record))));
    call_record->reported_size = size;
    take_buffers_back(call_record, status);
}

struct call_record *world_call(size_t client, struct call_record wanted)
{
    REQUIRE(world.count < WORLD_CALLS);

    struct call_record *call_record = memcpy(&world.calls[world.count++], &wanted, sizeof(wanted));
    uint32_t room = call_record->room ? call_record->room : call_record->response_size;

    call_record->client = &world.clients[client].core;
    call_record->request = call_record->uses_pool
                               ? pool_alloc(&call_record->client->pool, call_record->request_size)
                               : NULL;
    if (!(call_record->uses_pool = call_record->request)) {
        call_record->request = malloc(call_record->request_size + !call_record->request_size);
        call_record->response = malloc(room + !room);
    }
    pattern_fill(call_record->request, call_record->request_size, number_of(call_record));
    call_record->status = UNFINISHED;
    world.unfinished++;
    set_handler(call_record);

    struct fv_rpc_submission call = {sizeof(call),
                                     number_of(call_record),
                                     call_record->request,
                                     call_record->request_size,
                                     call_record->response,
                                     room,
                                     call_record->timeout_ns,
                                     finish,
                                     call_record};
    int error = call_submit(world.sessions[client], &call, world.fabric.now_ns, &call_record->id);
    if (error)
        take_buffers_back(call_record, error);
    return call_record;
}

static bool watch(struct fabric *fabric, struct node *to, const struct datagram *datagram)
{
    struct rpc_header header;

    (void)fabric;
    memcpy(&header, datagram->bytes, sizeof(header));
    if (header.kind == RPC_REQUEST || header.kind == RPC_RESPONSE)
        REQUIRE(!memchr(datagram->bytes + sizeof(header), POISON, datagram->size - sizeof(header)));
    return !world.tap || world.tap(to, &header, datagram);
}

void world_reconnect(size_t client)
{
    if (world.sessions[client])
        session_release(world.sessions[client]);
    REQUIRE(!rpc_node_connect(&world.clients[client], &world.server, &world.sessions[client]));
}

void world_start(struct rpc_node *node)
{
    REQUIRE(!rpc_node_start(node, world.options));
    if (node != &world.server)
        world_reconnect(node - world.clients);
    for (uint32_t i = 0; node == &world.server && i < world.count; i++)
        set_handler(&world.calls[i]);
}

void world_kill(struct rpc_node *node)
{
    for (struct call_record *call_record = world.calls; call_record < world.calls + world.count;
         call_record++) {
        if (node == &world.server)
            call_record->held = NULL;
        else if (call_record->client == &node->core && call_record->status == UNFINISHED)
            take_buffers_back(call_record, KILLED);
    }
    if (node != &world.server)
        world.sessions[node - world.clients] = NULL;
    rpc_node_kill(node);
}

void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rpc_options options)
{
    memset(&world, 0, offsetof(struct world, calls));
    fabric_init(&world.fabric, seed);
    world.fabric.tap = watch;
    world.options = options;
    world.options.max_sessions = options.max_sessions ? options.max_sessions : 16;
    world.options.max_calls = options.max_calls ? options.max_calls : 256;
    world.options.max_memory_bytes = options.max_memory_bytes ? options.max_memory_bytes : 64 * MIB;
    fabric_add(&world.fabric, &world.server.node, mtu_bytes, 256);
    world_start(&world.server);
    for (size_t i = 0; i < WORLD_CLIENTS; i++) {
        /* Two ends need not have the same MTU. */
        fabric_add(&world.fabric, &world.clients[i].node, i == 2 ? 1024 : mtu_bytes, 256);
        world_start(&world.clients[i]);
    }
}

static void answer_all(void)
{
    for (uint32_t i = 0; i < world.count; i++)
        world_answer(&world.calls[i]);
}

void world_finish(void)
{
    uint64_t start_ns = world.fabric.now_ns;

    while (world.unfinished) {
        REQUIRE(world.fabric.now_ns - start_ns < 60 * SECOND);
        fabric_run(&world.fabric, 50 * MICROSECOND + (world.fabric.now_ns - start_ns) / 4);
        answer_all();
    }
}

static void check_status(const struct call_record *call_record)
{
    int status = call_record->status;

    if (!status || status == -EMSGSIZE || status == -ENOMEM)
        REQUIRE(call_record->runs == 1);
    else if (status == -EAGAIN || status == -ENOSYS)
        REQUIRE(call_record->runs == 0);
    else
        REQUIRE(status == -ETIMEDOUT || status == -ECANCELED || status == -EHOSTDOWN ||
                status == -ECONNRESET || status == -ESTALE || status == KILLED);
}

static void check_and_kill(struct rpc_node *node)
{
    const struct rpc_core *core = &node->core;

    if (!node->node.protocol)
        return;
    REQUIRE(!core->pool.used && !core->stats.unfinished_calls && !core->stats.unanswered_requests);
    REQUIRE(!core->server.numbers.count && list_is_empty(&core->client.sessions));
    REQUIRE(core->client.credits == (int32_t)node->node.io.receive_depth / 2);
    REQUIRE(core->protocol.deadline_ns(&core->protocol) == NEVER);
    rpc_node_kill(node);
}

void world_close(void)
{
    world.tap = NULL;
    /* After forged packets, a call may wait forever for a call that its server considers over. */
    if (!world.is_forged)
        world_finish();
    for (size_t i = 0; i < WORLD_CLIENTS; i++) {
        if (world.sessions[i])
            session_release(world.sessions[i]);
    }
    fabric_run(&world.fabric, 2 * world.server.core.options.peer_timeout_ns);
    answer_all();
    fabric_run(&world.fabric, SECOND);
    REQUIRE(!world.unfinished);
    for (uint32_t i = 0; !world.is_forged && i < world.count; i++)
        check_status(&world.calls[i]);
    check_and_kill(&world.server);
    for (size_t i = 0; i < WORLD_CLIENTS; i++)
        check_and_kill(&world.clients[i]);
    fabric_destroy(&world.fabric);
}
