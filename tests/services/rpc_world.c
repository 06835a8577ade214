#include "rpc_world.h"

#include <errno.h>
#include <stdlib.h>

#include "services/pattern.h"
#include "services/require.h"

#define KILLED 2

struct world world;

static uint32_t number_of(const struct errand *errand)
{
    return errand - world.errands;
}

static void respond(struct errand *errand, struct fv_rpc_request *request)
{
    struct pool *pool = &request->core->pool;
    void *lent = errand->is_lent ? pool_alloc(pool, errand->response_size) : NULL;
    void *bytes = lent ? lent : malloc(errand->response_size + 1);

    pattern_fill(bytes, errand->response_size, ~number_of(errand));
    request_set_response(request, bytes, errand->response_size, true);
    request_answer(request);
    pool_release(pool, lent);
    if (!lent)
        free(bytes);
}

/* A call's type is its number, so that even an empty request identifies its call. */
static void handle(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    struct errand *errand = context;

    errand->runs++;
    REQUIRE(world.is_forged || errand->runs == 1);
    REQUIRE(world.is_forged ||
            (size == errand->request_size && pattern_holds(data, size, number_of(errand))));
    if (errand->manner == ANSWER_LATER && !errand->held)
        errand->held = request;
    else
        respond(errand, request);
}

void world_answer(struct errand *errand)
{
    if (errand->held)
        respond(errand, errand->held);
    errand->held = NULL;
}

static void set_handler(struct errand *errand)
{
    struct handler handler = {handle, errand, errand->manner == ANSWER_ON_WORKER};

    if (errand->manner != NO_HANDLER && world.server.node.protocol)
        REQUIRE(!server_set_handler(&world.server.core.server, number_of(errand), handler));
}

static void take_buffers_back(struct errand *errand, int status)
{
    errand->status = status;
    memset(errand->request, POISON, errand->request_size);
    if (errand->is_lent)
        pool_release(&errand->client->pool, errand->request);
    else
        free(errand->request);
    free(errand->response);
    world.unfinished--;
}

static void finish(int status, const void *response, size_t size, void *context)
{
    struct errand *errand = context;

    REQUIRE(errand->status == UNFINISHED);
    REQUIRE(world.is_forged || status ||
            (size == errand->response_size && pattern_holds(response, size, ~number_of(errand))));
    errand->reported_size = size;
    take_buffers_back(errand, status);
}

struct errand *world_call(size_t client, struct errand wanted)
{
    REQUIRE(world.count < WORLD_CALLS);

    struct errand *errand = memcpy(&world.errands[world.count++], &wanted, sizeof(wanted));
    uint32_t room = errand->room ? errand->room : errand->response_size;

    errand->client = &world.clients[client].core;
    errand->request =
        errand->is_lent ? pool_alloc(&errand->client->pool, errand->request_size) : NULL;
    if (!(errand->is_lent = errand->request)) {
        errand->request = malloc(errand->request_size + !errand->request_size);
        errand->response = malloc(room + !room);
    }
    pattern_fill(errand->request, errand->request_size, number_of(errand));
    errand->status = UNFINISHED;
    world.unfinished++;
    set_handler(errand);

    struct fv_rpc_submission call = {sizeof(call),
                                     number_of(errand),
                                     errand->request,
                                     errand->request_size,
                                     errand->response,
                                     room,
                                     errand->timeout_ns,
                                     finish,
                                     errand};
    int error = call_submit(world.sessions[client], &call, world.fabric.now_ns, &errand->id);
    if (error)
        take_buffers_back(errand, error);
    return errand;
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
        set_handler(&world.errands[i]);
}

void world_kill(struct rpc_node *node)
{
    for (struct errand *errand = world.errands; errand < world.errands + world.count; errand++) {
        if (node == &world.server)
            errand->held = NULL;
        else if (errand->client == &node->core && errand->status == UNFINISHED)
            take_buffers_back(errand, KILLED);
    }
    if (node != &world.server)
        world.sessions[node - world.clients] = NULL;
    rpc_node_kill(node);
}

void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rpc_options options)
{
    memset(&world, 0, offsetof(struct world, errands));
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
        world_answer(&world.errands[i]);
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

static void check_status(const struct errand *errand)
{
    int status = errand->status;

    if (!status || status == -EMSGSIZE || status == -ENOMEM)
        REQUIRE(errand->runs == 1);
    else if (status == -EAGAIN || status == -ENOSYS)
        REQUIRE(errand->runs == 0);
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
    REQUIRE(core->client.credits == (int32_t)node->node.carrier.receive_depth / 2);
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
        check_status(&world.errands[i]);
    check_and_kill(&world.server);
    for (size_t i = 0; i < WORLD_CLIENTS; i++)
        check_and_kill(&world.clients[i]);
    fabric_destroy(&world.fabric);
}
