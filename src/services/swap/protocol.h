/* What a memory server and its client say to each other. Numbers are little-endian. */
#pragma once

#include <assert.h>
#include <stdbool.h>

#include "base/log.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "messages are read in place");

#define SWAP_VERSION 1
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
    struct token nonce;
    struct token proof;
};

/* That of its acceptance. */
struct swap_welcome {
    uint64_t session; /* The same as last time if the client's chunks are still there. */
    uint64_t quota_bytes;
    struct token proof;
};

enum swap_objection {
    OBJECTION_PROOF = 1, /* A first request always gets this, and with it the challenge. */
    OBJECTION_VERSION,
    OBJECTION_NO_ROOM,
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

/* The SHA-256 of a shared secret, or zeros for none. */
struct secret {
    uint8_t bytes[32];
};

/* White space at the file's end does not count. Returns 0, or -EINVAL with the cause. */
int secret_read(const char *path, struct secret *secret, struct reason *reason);

/* Shows that one end has the secret, for this hello and challenge alone. */
struct token secret_prove(const struct secret *secret, bool is_server,
                          const struct swap_hello *hello, const struct token *challenge);
bool secret_verify(const struct secret *secret, bool is_server, const struct swap_hello *hello,
                   const struct token *challenge, const struct token *proof);
