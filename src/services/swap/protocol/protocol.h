/*
 * The protocol between a memory server and its client, which is an export. They share one RC
 * connection, which is made through rdma_cm with these messages as private data:
 *
 *   client                            server
 *   hello                      ->
 *                              <-     rejection: REJECT_CHALLENGE, and the challenge
 *   hello, with a proof        ->
 *                              <-     welcome, with a proof
 *
 * The server keeps no state for a client until its proof is valid (handshake.h).
 *
 * The client then sends one `swap_message` at a time, and the server returns it as the reply.
 * SWAP_OP_GRANT registers a chunk, and returns its address and rkey. Pages move by one-sided READs
 * and WRITEs on granted chunks, so the server's CPU never handles them. Chunks outlast a broken
 * connection for the server's grace time, and the welcome's `session` tells a returning client
 * whether they did. Addresses and rkeys do not outlast a connection, so the client repeats its
 * grants.
 *
 * Numbers are little-endian.
 */
#pragma once

#include <assert.h>
#include <stdbool.h>

#include "base/log.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "messages are read in place");

#define SWAP_VERSION 3
#define SWAP_PROTOCOL ('s' | 'w' << 8 | 'p' << 16 | SWAP_VERSION << 24)

#define SWAP_PAGE_BYTES (4 * KIB)
#define MIN_CHUNK_BYTES MIB
#define MAX_CHUNK_BYTES (256 * MIB)
#define MAX_CHUNKS 16384 /* Per client. */

struct token {
    uint8_t bytes[16];
};

static inline bool token_equals(const struct token *a, const struct token *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* The private data of a connection request. */
struct swap_hello {
    uint32_t protocol, chunk_bytes;
    /* A random name, which identifies the client's chunks across reconnections. */
    struct token client;
    uint8_t nonce[12];
    uint8_t challenge_start[4]; /* Lets the server tell a stale challenge from a wrong secret. */
    struct token proof;
};

static_assert(sizeof(struct swap_hello) == 56, "rdma_cm carries no more in a request");

/* The private data of an accept. */
struct swap_welcome {
    uint64_t session; /* Unchanged from the last connection if the client's chunks still exist. */
    uint64_t quota_bytes;
    struct token proof;
};

enum swap_reject_reason {
    /* The challenge is missing or stale. A first request always gets this. */
    REJECT_CHALLENGE = 1,
    REJECT_VERSION,
    REJECT_NO_ROOM,
    REJECT_PROOF, /* The secrets differ. */
};

/* The private data of a reject. */
struct swap_rejection {
    uint32_t protocol, reason_code;
    struct token challenge; /* Valid for one connection. */
};

/* Every operation is idempotent. */
enum swap_op {
    SWAP_OP_PING = 1,
    SWAP_OP_GRANT,
    SWAP_OP_FREE,
    SWAP_OP_LEAVE, /* Frees all of the client's chunks. */
};

/*
 * A request or its reply. A zero address in the reply to a grant means that the server has no room.
 */
struct swap_message {
    uint32_t op, chunk;
    uint64_t address;
    uint32_t key, unused;
};
