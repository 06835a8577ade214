/*
 * Encodes and parses RoCEv2 packets, from the base transport header (BTH) to the ICRC (IBTA volume
 * 1, chapter 9 and annex 17). Pure functions.
 */
#pragma once

#include "abi/transport.h"
#include "roce/psn.h"

#define ROCE_UDP_PORT 4791
#define DEFAULT_PKEY 0xffff

#define BTH_BYTES 12
#define XRCETH_BYTES 4
#define ICRC_BYTES 4
#define PACKET_MAX_PAYLOAD 4096
/* The most that surrounds a payload: a BTH, an XRCETH, a RETH, an immediate and the ICRC. */
#define PACKET_OVERHEAD_BYTES (BTH_BYTES + XRCETH_BYTES + 16 + 4 + ICRC_BYTES)
#define PACKET_MAX_BYTES (PACKET_MAX_PAYLOAD + PACKET_OVERHEAD_BYTES)

/* QP 1, on which the connection manager exchanges management datagrams of a fixed size. */
#define MANAGEMENT_QPN 1
#define MANAGEMENT_QKEY 0x80010000
#define MANAGEMENT_BYTES 256

enum packet_role {
    ROLE_NONE,
    ROLE_REQUEST,
    ROLE_READ_RESPONSE,
    ROLE_ATOMIC_RESPONSE,
    ROLE_ACKNOWLEDGE,
    ROLE_CONGESTION, /* A CNP. It belongs to no transport. */
};

/* The syndrome of an ACK extended transport header (AETH). */
enum {
    /* Masks for the syndrome's two parts. */
    SYNDROME_KIND = 0xe0,
    SYNDROME_DETAIL = 0x1f,
    SYNDROME_ACK = 0x1f, /* Carries no credit count. Any syndrome of kind zero is an ACK. */
    SYNDROME_RNR = 0x20, /* The detail encodes the time to wait. */
    SYNDROME_SEQUENCE = 0x60,
    SYNDROME_INVALID_REQUEST = 0x61,
    SYNDROME_REMOTE_ACCESS = 0x62,
    SYNDROME_REMOTE_OPERATION = 0x63,
};

/* The meaning of an opcode, apart from its transport. */
struct packet_kind {
    uint8_t role; /* enum packet_role */
    /*
     * For a request, its enum ibv_wr_opcode. Only a message's last packet has the variant with an
     * immediate or an invalidation.
     */
    uint8_t verb;
    bool starts, ends; /* Whether the packet is the first, and the last, of its message. */
};

/* A parsed packet. Fields that its kind lacks are ignored when writing, and zero after reading. */
struct packet {
    /* The type of the QP that the packet is for. On XRC, requests and responses differ in this. */
    enum ibv_qp_type transport;
    struct packet_kind kind;
    bool solicited, wants_ack;
    /* On an ACK or a response, fv0 sets BECN to say that its host has a sensitive tenant. */
    bool becn;
    uint8_t syndrome;
    uint32_t qpn, psn;
    uint32_t msn;
    struct ibv_sge remote; /* `lkey` is the rkey. An atomic's length is not sent. */
    uint32_t immediate;    /* As in a work request: in network order, or a key to invalidate. */
    uint32_t qkey, source_qpn;
    uint32_t srq_number;            /* Of an XRC request. */
    uint8_t placement, selectivity; /* Of a FLUSH, as in struct flush_scope. */
    uint64_t compare_add, swap;
    uint64_t original; /* The value that an atomic found in memory. */
    const uint8_t *payload;
    uint32_t size;
};

static inline bool verb_is_atomic(uint8_t verb)
{
    return verb == IBV_WR_ATOMIC_CMP_AND_SWP || verb == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* A FLUSH and an ATOMIC WRITE are each answered by a READ response that has no payload. */
static inline bool verb_has_empty_response(uint8_t verb)
{
    return verb == WR_FLUSH || verb == IBV_WR_ATOMIC_WRITE;
}

/* Whether the request is answered by a response of its own, and not only by an ACK. */
static inline bool verb_has_response(uint8_t verb)
{
    return verb == IBV_WR_RDMA_READ || verb_is_atomic(verb) || verb_has_empty_response(verb);
}

/* The verb of the packets that precede a message's last. */
static inline uint8_t verb_of_start(uint8_t verb)
{
    return verb == IBV_WR_RDMA_WRITE_WITH_IMM                             ? IBV_WR_RDMA_WRITE
           : verb == IBV_WR_SEND_WITH_IMM || verb == IBV_WR_SEND_WITH_INV ? IBV_WR_SEND
                                                                          : verb;
}

static inline struct packet_kind packet_kind_of_request(uint8_t verb, bool starts, bool ends)
{
    return (struct packet_kind){ROLE_REQUEST, ends ? verb : verb_of_start(verb), starts, ends};
}

/* For an atomic, an ATOMIC WRITE or a FLUSH. */
static inline struct packet_kind packet_kind_of_response(uint8_t verb)
{
    return verb_is_atomic(verb) ? (struct packet_kind){.role = ROLE_ATOMIC_RESPONSE}
                                : (struct packet_kind){ROLE_READ_RESPONSE, 0, true, true};
}

/* The packet is for RC. A responder on XRC must change `transport`. */
static inline struct packet packet_acknowledge(uint32_t psn, uint8_t syndrome, uint32_t msn)
{
    return (struct packet){.transport = IBV_QPT_RC,
                           .kind = {.role = ROLE_ACKNOWLEDGE},
                           .psn = psn,
                           .syndrome = syndrome,
                           .msn = msn};
}

/* The offset of the payload. The packet's kind must exist on its transport. */
uint32_t packet_headers_size(const struct packet *packet);

/*
 * Writes the headers and the padding around a payload of `packet->size` bytes, which the caller
 * puts in place. Returns the packet's size, including room for the ICRC.
 */
uint32_t packet_write(const struct packet *packet, uint8_t *bytes);

/* Sets the AckReq bit of a request that has already been written. */
void packet_ask_for_ack(uint8_t *bytes);

/*
 * Parses untrusted bytes, and returns false unless they are a known packet. It does not check the
 * ICRC. `packet->payload` points into `bytes`.
 */
bool packet_read(struct packet *packet, const uint8_t *bytes, uint32_t size);
