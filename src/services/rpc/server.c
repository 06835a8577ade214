#include <errno.h>
#include <stdlib.h>

#include "services/rpc/core.h"

/* Sessions expire by sweeps and not by time, so that a stalled server loop does not expire them. */
#define SWEEPS_PER_TIMEOUT 5
#define SWEEP_STEP 256

int server_init(struct rpc_core *core)
{
    struct rpc_server *server = &core->server;

    list_init(&server->free_requests);
    list_init(&server->unsent);
    list_init(&server->draining);
    server->sweep_ns = NEVER;
    server->tokens = core->io->own.incarnation;
    server->hash_size = round_up_power_of_two(core->options.max_sessions);
    server->by_nonce = calloc(server->hash_size, sizeof(struct rpc_server_session *));
    return server->by_nonce ? table_init(&server->numbers, core->options.max_sessions) : -ENOMEM;
}

void server_destroy(struct rpc_core *core)
{
    struct rpc_server *server = &core->server;

    for (uint32_t number = 0; number < server->numbers.limit; number++)
        free(table_get(&server->numbers, number));
    for (struct fv_rpc_request *request = server->newest, *older; request; request = older) {
        older = request->older;
        free(request);
    }
    table_destroy(&server->numbers);
    free(server->by_nonce);
    free(server->handlers);
}

int server_set_handler(struct rpc_server *server, uint16_t type, struct handler handler)
{
    if (type >= server->handler_count) {
        struct handler *handlers = reallocarray(server->handlers, type + 1, sizeof(*handlers));

        if (!handlers)
            return -ENOMEM;
        while (server->handler_count <= type)
            handlers[server->handler_count++] = (struct handler){0};
        server->handlers = handlers;
    }
    server->handlers[type] = handler;
    return 0;
}

/* Returns the link that points to the session, or else the NULL link at the end of its chain. */
static struct rpc_server_session **find_link(const struct rpc_server *server, uint64_t nonce,
                                             const struct endpoint_address *address)
{
    struct rpc_server_session **link = &server->by_nonce[nonce & (server->hash_size - 1)];

    while (*link &&
           ((*link)->nonce != nonce || !endpoint_address_equals(&(*link)->address, address)))
        link = &(*link)->next;
    return link;
}

static void close_session(struct rpc_core *core, struct rpc_server_session *session)
{
    for (size_t i = 0; i < RPC_SLOTS; i++)
        slot_clear(&session->slots[i]);
    *find_link(&core->server, session->nonce, &session->address) = session->next;
    table_remove(&core->server.numbers, session->number);
    free(session);
}

static uint64_t next_sweep_ns(const struct rpc_core *core, uint64_t now_ns)
{
    return now_ns + core->options.peer_timeout_ns / SWEEPS_PER_TIMEOUT;
}

static struct rpc_server_session *open_session(struct rpc_core *core,
                                               const struct rpc_packet *hello,
                                               const struct rpc_greeting *greeting, uint64_t now_ns)
{
    struct rpc_server *server = &core->server;
    struct rpc_server_session **link = find_link(server, greeting->nonce, hello->from);
    uint32_t number;

    if (*link || table_find_free(&server->numbers, &number) ||
        !(*link = aligned_alloc(CACHE_LINE, sizeof(**link))))
        return *link;
    server->tokens += server->tokens == UINT32_MAX ? 2 : 1;
    **link = (struct rpc_server_session){.address = *hello->from,
                                         .number = number,
                                         .client_number = hello->header.client,
                                         .token = server->tokens,
                                         .packet_bytes = core_packet_bytes(core, greeting),
                                         .nonce = greeting->nonce};
    table_put(&server->numbers, number, *link);
    server->sweep_ns = min_u64(server->sweep_ns, next_sweep_ns(core, now_ns));
    return *link;
}

static void take_hello(struct rpc_core *core, const struct rpc_packet *packet, uint64_t now_ns)
{
    uint64_t incarnation = core->io->own.incarnation;
    struct rpc_header welcome = packet->header;
    struct rpc_greeting greeting;

    if (!core_read_greeting(core, packet, &greeting))
        return;

    /*
     * A HELLO for an earlier incarnation opens no session. The reply shows the client the restart.
     */
    struct rpc_server_session *session =
        greeting.incarnation == incarnation ? open_session(core, packet, &greeting, now_ns) : NULL;
    welcome.kind = RPC_WELCOME;
    welcome.code = session ? RPC_ANSWERED : RPC_BUSY;
    if (session) {
        session->silent_sweeps = 0;
        welcome.server = session->number;
        welcome.token = session->token;
    }
    core_send_greeting(core, packet->from, &welcome, incarnation, greeting.nonce);
}

void server_take(struct rpc_core *core, const struct rpc_packet *packet, uint64_t now_ns)
{
    const struct rpc_header *header = &packet->header;
    struct rpc_server_session *session = table_get(&core->server.numbers, header->server);

    if (unlikely(header->kind == RPC_HELLO)) {
        take_hello(core, packet, now_ns);
    } else if (unlikely(!session || session->token != header->token)) {
        struct rpc_header reset = *header;

        core->stats.stale_packets++;
        reset.kind = RPC_RESET;
        if (header->kind == RPC_PULL || header->flags & RPC_ASK)
            core_send_greeting(core, packet->from, &reset, core->io->own.incarnation, 0);
    } else if (unlikely(!endpoint_address_equals(packet->from, &session->address) ||
                        header->client != session->client_number)) {
        core->stats.wrong_sender_packets++;
    } else if (unlikely(header->kind == RPC_CLOSE)) {
        close_session(core, session);
    } else {
        session->silent_sweeps = 0;
        requests_take(core, session, packet);
    }
}

/* Sweeps a few sessions per call, so that requests do not wait for a whole sweep. */
static void sweep(struct rpc_core *core, uint64_t now_ns)
{
    struct rpc_server *server = &core->server;

    for (uint32_t end = server->sweep_at + SWEEP_STEP; server->sweep_at < end; server->sweep_at++) {
        struct rpc_server_session *session = table_get(&server->numbers, server->sweep_at);

        if (session && ++session->silent_sweeps == SWEEPS_PER_TIMEOUT) {
            core->stats.expired_sessions++;
            close_session(core, session);
        }
    }
    if (server->sweep_at >= server->numbers.limit) {
        server->sweep_at = 0;
        server->sweep_ns = server->numbers.count ? next_sweep_ns(core, now_ns) : NEVER;
    }
}

void server_advance(struct rpc_core *core, uint64_t now_ns)
{
    if (unlikely(now_ns >= core->server.sweep_ns))
        sweep(core, now_ns);
    requests_advance(core);
}

uint64_t server_deadline_ns(const struct rpc_core *core)
{
    return !list_is_empty(&core->server.unsent) && packet_io_room(core->io) ? 0
                                                                            : core->server.sweep_ns;
}
