/* The packets, as docs/services/rpc.md describes them. Numbers are little-endian. */
#pragma once

#include <assert.h>

#include "base/util.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packets are read in place");

#define RPC_VERSION 1
#define RPC_PROTOCOL ('r' | 'p' << 8 | 'c' << 16 | RPC_VERSION << 24)
#define RPC_SLOTS 8
#define RPC_BURST 8 /* The most packets that share one credit return, or one pull. */

enum rpc_kind {
    /* From a client. */
    RPC_HELLO = 1, /* Opens a session, or keeps it alive. Saying it twice is harmless. */
    RPC_REQUEST,
    RPC_PULL,   /* Asks for `size` packets of the response, from `index`. */
    RPC_FORGET, /* The call is over: it is cancelled, or its response can be freed. */
    RPC_CLOSE,
    /* From a server, and only ever because the client has asked. */
    RPC_WELCOME,
    RPC_CREDIT, /* It has the request's first `index` packets. With all, the handler is running. */
    RPC_RESPONSE,
    RPC_RESET, /* It knows no such session. */
};

enum {
    RPC_ASK = 1, /* On a request's packet: answer this one. */
    RPC_GAP = 2, /* On a credit: a later packet has come, and was dropped. */
};

enum rpc_outcome {
    RPC_ANSWERED,
    RPC_BUSY,
    RPC_NO_HANDLER,
    RPC_NO_MEMORY,
    RPC_TOO_LARGE,
    RPC_OUTCOMES,
};

struct rpc_header {
    uint8_t version, kind, flags;
    uint8_t round;           /* How often the call has gone back. Echoed. */
    uint16_t code;           /* A request's type, or an enum rpc_outcome. */
    uint16_t index;          /* Of this packet in its message. */
    uint32_t size;           /* Of the message. */
    uint32_t client, server; /* What each end calls the session. */
    uint32_t token;          /* Tells it from others that have had the server's number. */
    uint32_t call;           /* Modulo RPC_SLOTS, its slot. In a greeting, a count of them. */
    uint32_t stamp;          /* The client's clock, or zero. Echoed, unless the answer is late. */
};

/* Follows the header of HELLO, WELCOME and RESET. */
struct rpc_greeting {
    uint64_t incarnation; /* The server's. */
    uint64_t nonce;       /* Names the session until the server has. */
    uint64_t timeout_ns;  /* After which the sender gives a silent peer up. */
    uint64_t mtu_bytes;
};

#define RPC_LEAST_TIMEOUT_NS (10 * MILLISECOND)

/* One that has come. */
struct rpc_packet {
    struct rpc_header header;
    const struct endpoint_place *from;
    const uint8_t *payload;
    uint32_t payload_size;
};

static inline uint32_t rpc_payload_size(uint32_t size, uint32_t index, uint32_t packet_bytes)
{
    return min_u64(size - index * packet_bytes, packet_bytes);
}
