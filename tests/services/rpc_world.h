/*
 * Clients and a server on the simulated network, and a record of each call. In any test, this
 * harness aborts if a handler runs twice, a byte is wrong, a status misreports whether the handler
 * ran, or a buffer is read after it was returned to the application.
 */
#pragma once

#include "bench/services/rpc_node.h"

#define WORLD_CLIENTS 3
#define WORLD_CALLS 4096
#define UNFINISHED 1

enum manner {
    ANSWER_AT_ONCE,
    ANSWER_ON_WORKER,
    ANSWER_LATER, /* In world_answer(). */
    MANNERS,
    NO_HANDLER = MANNERS,
};

struct errand {
    enum manner manner;
    uint32_t request_size, response_size;
    uint64_t timeout_ns;
    bool is_lent;  /* The buffers are from the library's pool. */
    uint32_t room; /* The response's capacity, if it is not the response's size. */

    struct rpc_core *client;
    uint64_t id;
    void *request, *response;
    struct fv_rpc_request *held;
    unsigned runs;
    int status;
    size_t reported_size;
};

extern struct world {
    struct fabric fabric;
    struct rpc_node server, clients[WORLD_CLIENTS];
    struct fv_rpc_session *sessions[WORLD_CLIENTS];
    struct fv_rpc_options options;
    bool is_forged; /* Packets are being forged, so a message may hold anything. */
    /* Sees each packet, and returns whether it arrives. It may be NULL. */
    bool (*tap)(struct node *to, const struct rpc_header *header, const struct datagram *datagram);
    uint32_t count, unfinished;
    struct errand errands[WORLD_CALLS];
} world;

void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rpc_options options);

/* Finishes all remaining calls, checks that nothing has leaked, and frees everything. */
void world_close(void);

/* Makes a call on that client's session. Returns its record, whose status may be a refusal. */
struct errand *world_call(size_t client, struct errand wanted);

void world_answer(struct errand *errand);

/* Runs until every call has finished. It aborts if that takes a minute of virtual time. */
void world_finish(void);

void world_reconnect(size_t client);
void world_kill(struct rpc_node *node);
void world_start(struct rpc_node *node);
