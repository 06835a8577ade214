/*
 * Clients and a server on the simulated network, and a record of each call. In any test, this
 * harness aborts if a handler runs twice, a byte is wrong, a status misreports whether the handler
 * ran, or a buffer is read after it was returned to the application.
 */
#pragma once

#include "bench/simulator/rpc_node.h"

#define WORLD_CLIENTS 3
#define WORLD_CALLS 4096
#define UNFINISHED 1

enum answer_mode {
    ANSWER_AT_ONCE,
    ANSWER_ON_WORKER,
    ANSWER_LATER, /* In world_answer(). */
    ANSWER_MODES,
    NO_HANDLER = ANSWER_MODES,
};

struct call_record {
    enum answer_mode answer_mode;
    uint32_t request_size, response_size;
    uint64_t timeout_ns;
    bool uses_pool; /* The buffers are from the library's pool. */
    uint32_t room;  /* The response's capacity, if it is not the response's size. */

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
    struct call_record calls[WORLD_CALLS];
} world;

void world_open(uint32_t seed, uint32_t mtu_bytes, struct fv_rpc_options options);

/* Finishes all remaining calls, checks that nothing has leaked, and frees everything. */
void world_close(void);

/* Makes a call on that client's session. Returns its record, whose status may be a refusal. */
struct call_record *world_call(size_t client, struct call_record wanted);

void world_answer(struct call_record *call_record);

/* Runs until every call has finished. It aborts if that takes a minute of virtual time. */
void world_finish(void);

void world_reconnect(size_t client);
void world_kill(struct rpc_node *node);
void world_start(struct rpc_node *node);
