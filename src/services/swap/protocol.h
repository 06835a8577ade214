/* What a memory server and its client say to each other. Numbers are little-endian. */
#pragma once

#include <assert.h>
#include <stdbool.h>

#include "base/log.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "messages are read in place");

#define SWAP_VERSION 2
#define SWAP_PROTOCOL ('s' | 'w' << 8 | 'p' << 16 | SWAP_VERSION << 24)

#define SWAP_PAGE_BYTES (4 * KIB)
#define LEAST_CHUNK_BYTES MIB
#define MOST_CHUNK_BYTES (256 * MIB)
#define MOST_CHUNKS 16384 /* Of one client. */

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
    struct token client; /* Random. It names the client's chunks, through any reconnection. */
    uint8_t nonce[12];
    uint8_t challenge_start[4]; /* It tells a challenge that is out of date from a wrong secret. */
    struct token proof;
};

static_assert(sizeof(struct swap_hello) == 56, "rdma_cm carries no more in a request");

/* That of its acceptance. */
struct swap_welcome {
    uint64_t session; /* The same as last time if the client's chunks are still there. */
    uint64_t quota_bytes;
    struct token proof;
};

enum swap_objection {
    OBJECTION_CHALLENGE = 1, /* A first request always gets this, and with it the challenge. */
    OBJECTION_VERSION,
    OBJECTION_NO_ROOM,
    OBJECTION_PROOF, /* The secrets differ. */
};

/* That of its rejection. */
struct swap_rejection {
    uint32_t protocol, objection;
    struct token challenge; /* Good for one connection. */
};

/* Saying any of these twice is harmless. */
enum swap_order {
    ORDER_PING = 1,
    ORDER_GRANT,
    ORDER_FREE,
    ORDER_LEAVE, /* Frees all. */
};

/* A SEND, and its answer. A grant with no address is refused, for want of room. */
struct swap_message {
    uint32_t order, chunk;
    uint64_t address;
    uint32_t key, unused;
};
