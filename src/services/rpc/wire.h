/* The packet formats. core.h explains the protocol. Numbers are little-endian. */
#pragma once

#include <assert.h>

#include "base/util.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packets are read in place");

#define RPC_VERSION 1
#define RPC_PROTOCOL ('r' | 'p' << 8 | 'c' << 16 | RPC_VERSION << 24)
#define RPC_SLOTS 8
#define RPC_BURST 8 /* The most packets that one CREDIT or one PULL covers. */

enum rpc_kind {
    /* From a client. */
    RPC_HELLO = 1, /* Opens a session, or keeps it alive. Idempotent. */
    RPC_REQUEST,
    RPC_PULL,   /* Asks for `size` packets of the response, from `index`. */
    RPC_FORGET, /* The call is over: it is cancelled, or its response can be freed. */
    RPC_CLOSE,
    /* From a server, always in answer to the client. */
    RPC_WELCOME,
    /* The request's first `index` packets arrived. If that is all, the handler is running. */
    RPC_CREDIT,
    RPC_RESPONSE,
    RPC_RESET, /* The server has no such session. */
};

enum {
    RPC_ASK = 1, /* On a REQUEST: the server must answer this packet. */
    RPC_GAP = 2, /* On a CREDIT: a later packet arrived out of order, and was dropped. */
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
    uint8_t round;           /* How often the call has gone back. The server echoes it. */
    uint16_t code;           /* A request's type, or an enum rpc_outcome. */
    uint16_t index;          /* This packet's position in its message. */
    uint32_t size;           /* The size of the whole message. */
    uint32_t client, server; /* The session's number at each end. */
    uint32_t token; /* Distinguishes the sessions that have had the same number at the server. */
    uint32_t call;  /* The call's number. In HELLO and WELCOME, the HELLO's sequence number. */
    uint32_t stamp; /* The client's clock, or zero. Echoed, except in a deferred response. */
};

/* Follows the header of HELLO, WELCOME and RESET. */
struct rpc_greeting {
    uint64_t incarnation; /* The server's. */
    uint64_t nonce;       /* Identifies the session until the server has given it a number. */
    uint64_t timeout_ns;  /* The sender's peer timeout. */
    uint64_t mtu_bytes;
};

#define RPC_MIN_TIMEOUT_NS (10 * MILLISECOND)

/* A received packet. */
struct rpc_packet {
    struct rpc_header header;
    const struct endpoint_address *from;
    const uint8_t *payload;
    uint32_t payload_size;
};

static inline uint32_t rpc_payload_size(uint32_t size, uint32_t index, uint32_t packet_bytes)
{
    return min_u64(size - index * packet_bytes, packet_bytes);
}
