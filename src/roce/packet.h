/* RoCEv2 packets, from the base transport header to the ICRC (IBTA volume 1, chapter 9, annex 17).
 */
#pragma once

#include "roce/psn.h"

#define ROCE_UDP_PORT 4791
#define DEFAULT_PKEY 0xffff

#define BTH_BYTES 12
#define ICRC_BYTES 4
#define PACKET_LARGEST_PAYLOAD 4096
/* The most that surrounds a payload: a BTH, a RETH, an immediate and the ICRC. */
#define PACKET_OVERHEAD_BYTES (BTH_BYTES + 16 + 4 + ICRC_BYTES)
#define PACKET_LARGEST_BYTES (PACKET_LARGEST_PAYLOAD + PACKET_OVERHEAD_BYTES)

/* The connection manager's QP, which takes management datagrams of one size. */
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

/* An acknowledgement's syndrome. */
enum {
    SYNDROME_KIND = 0xe0,
    SYNDROME_DETAIL = 0x1f,
    SYNDROME_ACK = 0x1f, /* With no count of credits. Any syndrome of kind zero is an ACK. */
    SYNDROME_RNR = 0x20, /* The detail is the time to wait. */
    SYNDROME_SEQUENCE = 0x60,
    SYNDROME_INVALID_REQUEST = 0x61,
    SYNDROME_REMOTE_ACCESS = 0x62,
    SYNDROME_REMOTE_OPERATION = 0x63,
};

/* What an opcode says. */
struct packet_kind {
    uint8_t role; /* enum packet_role */
    /* A request's enum ibv_wr_opcode. Only a last packet tells of an immediate or invalidation. */
    uint8_t verb;
    bool starts, ends; /* Its message. */
};

/* Fields that its kind does not have are ignored when it is written, and zero when it is read. */
struct packet {
    enum ibv_qp_type transport;
    struct packet_kind kind;
    bool solicited, wants_ack;
    bool asks_restraint; /* BECN. On an answer, fv0 means by it that its host minds delay. */
    uint8_t syndrome;
    uint32_t qpn, psn;
    uint32_t msn;
    struct ibv_sge remote; /* `lkey` is the rkey. An atomic's length is not sent. */
    uint32_t immediate;    /* As in a work request: in network order, or a key to invalidate. */
    uint32_t qkey, source_qpn;
    uint64_t compare_add, swap;
    uint64_t original; /* What an atomic found. */
    const uint8_t *payload;
    uint32_t size;
};

static inline bool verb_is_atomic(uint8_t verb)
{
    return verb == IBV_WR_ATOMIC_CMP_AND_SWP || verb == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* Whether the answer to a request is more than an acknowledgement. */
static inline bool verb_has_response(uint8_t verb)
{
    return verb == IBV_WR_RDMA_READ || verb_is_atomic(verb);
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

static inline struct packet packet_acknowledge(uint32_t psn, uint8_t syndrome, uint32_t msn)
{
    return (struct packet){.transport = IBV_QPT_RC,
                           .kind = {.role = ROLE_ACKNOWLEDGE},
                           .psn = psn,
                           .syndrome = syndrome,
                           .msn = msn};
}

/* Where the payload starts. The transport must have a packet of this kind. */
uint32_t packet_headers_size(const struct packet *packet);

/*
 * Writes the headers and the padding round a payload of `packet->size` bytes, which the caller puts
 * in place. Returns the whole size, which ends with room for the ICRC.
 */
uint32_t packet_write(const struct packet *packet, uint8_t *bytes);

/* Makes a written request ask for an acknowledgement. */
void packet_ask_for_ack(uint8_t *bytes);

/* Takes any bytes, and returns false unless they are a packet that we know. Ignores the ICRC. */
bool packet_read(struct packet *packet, const uint8_t *bytes, uint32_t size);
