/*
 * The server's half of the core. server.c keeps the clients' sessions, and request.c runs each call
 * at most once. Only the thread that owns the endpoint calls these functions, except where a
 * comment says otherwise.
 */
#pragma once

#include "base/list.h"
#include "base/table.h"
#include "fairverbs/rpc.h"
#include "services/datagram/packet_io.h"
#include "services/rpc/wire.h"

struct rpc_core;

#define SMALL_RESPONSE_BYTES 48

enum slot_state {
    SLOT_UNUSED, /* It has had no call, and accepts any number. */
    SLOT_RECEIVING,
    SLOT_RUNNING,
    SLOT_ANSWERED,
    SLOT_FORGOTTEN,
};

/*
 * The latest call in one of a session's slots. Neither that number nor an earlier one runs again.
 */
struct rpc_slot {
    uint32_t call;
    uint8_t state, outcome;
    uint8_t small_size;
    struct fv_rpc_request *request; /* NULL once a small response has been sent. */
    uint8_t small[SMALL_RESPONSE_BYTES];
};

/* A session at the server. */
struct rpc_server_session {
    _Alignas(CACHE_LINE) struct endpoint_address address;
    uint32_t number, client_number, token;
    uint16_t packet_bytes;
    uint8_t silent_sweeps;
    uint64_t nonce;
    struct rpc_server_session *next; /* In its chain of `by_nonce`. */
    _Alignas(CACHE_LINE) struct rpc_slot slots[RPC_SLOTS];
};

struct handler {
    fv_rpc_handler *run;
    void *context;
    bool is_on_worker;
};

struct fv_rpc_request {
    struct rpc_core *core;
    struct list link;                   /* In one of the server's lists, or one of the workers'. */
    struct rpc_server_session *session; /* NULL once the client has given up. */
    struct rpc_header
        request_header;       /* The header of the request's first packet, and then of its last. */
    uint16_t count, received; /* In packets. */
    atomic_bool is_abandoned;
    struct handler handler;
    const uint8_t *data;
    void *data_buffer;

    uint8_t outcome;
    uint32_t response_size;
    const uint8_t *response;
    void *response_buffer;
    /* The device may read the response until `packet_io.completed` reaches this. */
    uint64_t last_send;
    uint8_t small[SMALL_RESPONSE_BYTES];
    struct fv_rpc_request *older; /* Chains every request that was ever allocated. */
};

struct rpc_server {
    struct table numbers;
    struct handler *handlers; /* By type. */
    uint32_t handler_count;
    struct list free_requests;
    struct list unsent;   /* Answered while the send queue had no room. */
    struct list draining; /* Finished, but the device may still read the response. */
    struct fv_rpc_request *newest;
    struct rpc_server_session *
        *by_nonce; /* A hash table, which makes a duplicate HELLO harmless. */
    uint32_t hash_size, tokens;
    uint32_t sweep_at;
    uint64_t sweep_ns;
};

int server_init(struct rpc_core *core);
void server_destroy(struct rpc_core *core);
void server_take(struct rpc_core *core, const struct rpc_packet *packet, uint64_t now_ns);
void server_advance(struct rpc_core *core, uint64_t now_ns);
uint64_t server_deadline_ns(const struct rpc_core *core);

/* Returns 0 or -ENOMEM. */
int server_set_handler(struct rpc_server *server, uint16_t type, struct handler handler);

static inline void server_prefetch(const struct rpc_server *server, const struct rpc_header *header)
{
    const struct rpc_server_session *session = table_get(&server->numbers, header->server);

    if (session) {
        __builtin_prefetch(session, 1);
        __builtin_prefetch(&session->slots[header->call % RPC_SLOTS], 1);
    }
}

/* Processes a REQUEST, a PULL or a FORGET. */
void requests_take(struct rpc_core *core, struct rpc_server_session *session,
                   const struct rpc_packet *packet);
void requests_advance(struct rpc_core *core);

/* Drops the slot's call. A handler that is running continues, and its answer is discarded. */
void slot_clear(struct rpc_slot *slot);

/* These three touch only the request and the pool, so a worker thread may call them. */
void request_run(struct fv_rpc_request *request);
const void *request_keep(struct fv_rpc_request *request);
int request_set_response(struct fv_rpc_request *request, const void *data, size_t size,
                         bool may_share);

/* Sends the response that has been set. */
void request_answer(struct fv_rpc_request *request);
