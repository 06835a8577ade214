/* The packet formats. core.h explains the protocol. Numbers are little-endian. */
#pragma once

#include <assert.h>

#include "fairverbs/rma.h"
#include "services/datagram/packet_io.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packets are read in place");

#define RMA_VERSION 1
#define RMA_PROTOCOL ('r' | 'm' << 8 | 'a' << 16 | RMA_VERSION << 24)

enum rma_kind {
    /* From an initiator. */
    RMA_REQUEST = 1,
    RMA_SUPPLY, /* A part of a write's bytes, in answer to a FETCH. */
    /* From a target. */
    RMA_DATA, /* A part of a read's bytes. */
    RMA_FETCH,
    RMA_OUTCOME,
    /* An echo of a request that failed authentication, so there is no key to seal it with. */
    RMA_REFUSAL,
};

enum rma_outcome {
    RMA_DONE,
    RMA_DENIED,
    RMA_OUT_OF_RANGE,
    RMA_BUSY,
    RMA_OUTCOMES,
};

/*
 * Random for each batch of a sender's packets. It is an input of the packet key, so two senders, or
 * two runs or copies of one sender, can use the same nonces.
 */
struct rma_incarnation {
    uint64_t words[2];
};

/* The whole header is authenticated, and none of it is encrypted. */
struct rma_header {
    uint8_t version, kind, operation;
    uint8_t service_class; /* From a target: the highest class that it has recently served. */
    uint32_t region;
    struct rma_incarnation incarnation;
    uint64_t sequence; /* The nonce. */
    uint64_t client, command;
    union {
        uint64_t offset;
        uint64_t ticket; /* In FETCH, SUPPLY and OUTCOME. It is used once. */
    };
    uint16_t size;         /* The size of the whole operation. */
    uint16_t packet_bytes; /* The payload of a full packet. */
    union {
        uint32_t timeout_us; /* In REQUEST. */
        uint32_t index;      /* In SUPPLY and DATA. */
        uint32_t outcome;
    };
};

struct rma_tag {
    uint8_t bytes[16];
};

/* The header, the tag, and then the encrypted payload. */
#define RMA_OVERHEAD_BYTES (sizeof(struct rma_header) + sizeof(struct rma_tag))
#define RMA_MIN_PACKET_BYTES (MIN_MTU_BYTES - RMA_OVERHEAD_BYTES)

static_assert(sizeof(struct rma_header) == 64, "the header has no padding");
static_assert(FV_RMA_MAX_COMMAND_SIZE / RMA_MIN_PACKET_BYTES < PROTOCOL_MAX_REPLIES,
              "the send queue has room for any answer, and a word has a bit for each packet");

/* A received packet. */
struct rma_packet {
    struct rma_header header;
    struct rma_tag tag;
    const struct endpoint_address *from;
    const uint8_t *payload;
    uint32_t payload_size;
};

static inline bool rma_is_operation(uint32_t operation)
{
    return operation == FV_RMA_READ || operation == FV_RMA_WRITE || operation == FV_RMA_REKEY;
}

static inline uint32_t rma_part_size(const struct rma_header *request, uint32_t index)
{
    return min_u64(request->size - index * request->packet_bytes, request->packet_bytes);
}
