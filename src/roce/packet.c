#include "roce/packet.h"

#include <endian.h>

#include "base/util.h"

#define DEFAULT_PKEY 0xffff
#define PKEY_FULL_MEMBER 0x8000
#define NUMBER_MASK 0xffffff

/* Bits of the BTH's three words. */
#define BTH_SOLICITED 0x00800000
#define BTH_MIGRATED 0x00400000
#define BTH_PAD_SHIFT 20
#define BTH_VERSION 0x000f0000
#define BTH_BACKWARD_CONGESTION 0x40000000
#define BTH_WANTS_ACK 0x80000000

/* An opcode's top three bits name its transport. */
#define OPCODE_TRANSPORT 0xe0
#define OPCODE_RC 0x00
#define OPCODE_UC 0x20
#define OPCODE_UD 0x60
#define OPCODE_XRC 0xa0
#define OPCODE_CNP 0x81
#define CNP_RESERVED_BYTES 16

#define FETH_PLACEMENT_MASK 0xf
#define FETH_SELECTIVITY_SHIFT 4
#define FETH_SELECTIVITY_MASK 0x3

/* What follows the BTH, in this order. */
enum packet_part {
    DETH = 1 << 0,
    XRCETH = 1 << 1,
    FETH = 1 << 2,
    RETH = 1 << 3,
    ATOMIC_ETH = 1 << 4,
    AETH = 1 << 5,
    ATOMIC_ACK_ETH = 1 << 6,
    IMMEDIATE = 1 << 7,
    IETH = 1 << 8,
    RESERVED = 1 << 9,
    PAYLOAD = 1 << 10,
};

#define REQUEST(verb, place)               \
    {                                      \
        ROLE_REQUEST, IBV_WR_##verb, place \
    }
#define RESPONSE(role, place) \
    {                         \
        ROLE_##role, 0, place \
    }
#define FIRST true, false
#define MIDDLE false, false
#define LAST false, true
#define ONLY true, true

/* Indexed by the low five bits of the opcode. */
static const struct layout {
    struct packet_kind kind;
    uint16_t parts;
} layouts[32] = {
    [0x00] = {REQUEST(SEND, FIRST), PAYLOAD},
    [0x01] = {REQUEST(SEND, MIDDLE), PAYLOAD},
    [0x02] = {REQUEST(SEND, LAST), PAYLOAD},
    [0x03] = {REQUEST(SEND_WITH_IMM, LAST), IMMEDIATE | PAYLOAD},
    [0x04] = {REQUEST(SEND, ONLY), PAYLOAD},
    [0x05] = {REQUEST(SEND_WITH_IMM, ONLY), IMMEDIATE | PAYLOAD},
    [0x06] = {REQUEST(RDMA_WRITE, FIRST), RETH | PAYLOAD},
    [0x07] = {REQUEST(RDMA_WRITE, MIDDLE), PAYLOAD},
    [0x08] = {REQUEST(RDMA_WRITE, LAST), PAYLOAD},
    [0x09] = {REQUEST(RDMA_WRITE_WITH_IMM, LAST), IMMEDIATE | PAYLOAD},
    [0x0a] = {REQUEST(RDMA_WRITE, ONLY), RETH | PAYLOAD},
    [0x0b] = {REQUEST(RDMA_WRITE_WITH_IMM, ONLY), RETH | IMMEDIATE | PAYLOAD},
    [0x0c] = {REQUEST(RDMA_READ, ONLY), RETH},
    [0x0d] = {RESPONSE(READ_RESPONSE, FIRST), AETH | PAYLOAD},
    [0x0e] = {RESPONSE(READ_RESPONSE, MIDDLE), PAYLOAD},
    [0x0f] = {RESPONSE(READ_RESPONSE, LAST), AETH | PAYLOAD},
    [0x10] = {RESPONSE(READ_RESPONSE, ONLY), AETH | PAYLOAD},
    [0x11] = {{.role = ROLE_ACKNOWLEDGE}, AETH},
    [0x12] = {{.role = ROLE_ATOMIC_RESPONSE}, AETH | ATOMIC_ACK_ETH},
    [0x13] = {REQUEST(ATOMIC_CMP_AND_SWP, ONLY), ATOMIC_ETH},
    [0x14] = {REQUEST(ATOMIC_FETCH_AND_ADD, ONLY), ATOMIC_ETH},
    [0x16] = {REQUEST(SEND_WITH_INV, LAST), IETH | PAYLOAD},
    [0x17] = {REQUEST(SEND_WITH_INV, ONLY), IETH | PAYLOAD},
    [0x1c] = {{ROLE_REQUEST, WR_FLUSH, ONLY}, FETH | RETH},
    [0x1d] = {REQUEST(ATOMIC_WRITE, ONLY), RETH | PAYLOAD},
};

static const struct layout congestion_layout = {{.role = ROLE_CONGESTION}, RESERVED};

/* Returns a layout with ROLE_NONE if the opcode does not exist. */
static struct layout layout_of(uint8_t opcode)
{
    struct layout layout = layouts[opcode & ~OPCODE_TRANSPORT];
    bool is_unreliable = layout.kind.role == ROLE_REQUEST && !verb_has_response(layout.kind.verb);

    switch (opcode & OPCODE_TRANSPORT) {
    case OPCODE_RC:
        return layout;
    case OPCODE_XRC:
        layout.parts |= layout.kind.role == ROLE_REQUEST ? XRCETH : 0;
        return layout;
    case OPCODE_UC:
        return is_unreliable ? layout : (struct layout){0};
    case OPCODE_UD:
        layout.parts |= DETH;
        return is_unreliable && layout.kind.starts && layout.kind.ends &&
                       !(layout.parts & (RETH | IETH))
                   ? layout
                   : (struct layout){0};
    default:
        return opcode == OPCODE_CNP ? congestion_layout : (struct layout){0};
    }
}

static uint8_t opcode_of(const struct packet *packet)
{
    uint8_t opcode = 0;

    if (packet->kind.role == ROLE_CONGESTION)
        return OPCODE_CNP;
    while (opcode < ARRAY_SIZE(layouts) - 1 &&
           memcmp(&layouts[opcode].kind, &packet->kind, sizeof(packet->kind)) != 0)
        opcode++;
    return opcode | (packet->transport == IBV_QPT_UD       ? OPCODE_UD
                     : packet->transport == IBV_QPT_UC     ? OPCODE_UC
                     : transport_is_xrc(packet->transport) ? OPCODE_XRC
                                                           : OPCODE_RC);
}

static enum ibv_qp_type transport_of(uint8_t opcode, enum packet_role role)
{
    switch (opcode & OPCODE_TRANSPORT) {
    case OPCODE_UD:
        return IBV_QPT_UD;
    case OPCODE_UC:
        return IBV_QPT_UC;
    case OPCODE_XRC:
        return role == ROLE_REQUEST ? IBV_QPT_XRC_RECV : IBV_QPT_XRC_SEND;
    default:
        return IBV_QPT_RC;
    }
}

static uint32_t headers_size(uint16_t parts)
{
    return BTH_BYTES + (parts & DETH ? 8 : 0) + (parts & XRCETH ? XRCETH_BYTES : 0) +
           (parts & FETH ? 4 : 0) + (parts & RETH ? 16 : 0) + (parts & ATOMIC_ETH ? 28 : 0) +
           (parts & AETH ? 4 : 0) + (parts & ATOMIC_ACK_ETH ? 8 : 0) +
           (parts & (IMMEDIATE | IETH) ? 4 : 0) + (parts & RESERVED ? CNP_RESERVED_BYTES : 0);
}

uint32_t packet_headers_size(const struct packet *packet)
{
    return headers_size(layout_of(opcode_of(packet)).parts);
}

static void put32(uint8_t **at, uint32_t value)
{
    value = htobe32(value);
    *at = mempcpy(*at, &value, sizeof(value));
}

static void put64(uint8_t **at, uint64_t value)
{
    put32(at, value >> 32);
    put32(at, value);
}

uint32_t packet_write(const struct packet *packet, uint8_t *bytes)
{
    uint8_t opcode = opcode_of(packet);
    uint16_t parts = layout_of(opcode).parts;
    uint32_t pad = -packet->size % 4;
    bool adds = packet->kind.verb == IBV_WR_ATOMIC_FETCH_AND_ADD;
    uint8_t *at = bytes;

    put32(&at, (uint32_t)opcode << 24 | (packet->solicited ? BTH_SOLICITED : 0) |
                   (opcode == OPCODE_CNP ? 0 : BTH_MIGRATED) | pad << BTH_PAD_SHIFT | DEFAULT_PKEY);
    put32(&at, (opcode == OPCODE_CNP || packet->becn ? BTH_BACKWARD_CONGESTION : 0) |
                   (packet->qpn & NUMBER_MASK));
    put32(&at, (packet->wants_ack ? BTH_WANTS_ACK : 0) | packet->psn);
    if (parts & DETH) {
        put32(&at, packet->qkey);
        put32(&at, packet->source_qpn);
    }
    if (parts & XRCETH)
        put32(&at, packet->srq_number & NUMBER_MASK);
    if (parts & FETH)
        put32(&at, (packet->selectivity & FETH_SELECTIVITY_MASK) << FETH_SELECTIVITY_SHIFT |
                       (packet->placement & FETH_PLACEMENT_MASK));
    if (parts & (RETH | ATOMIC_ETH)) {
        put64(&at, packet->remote.addr);
        put32(&at, packet->remote.lkey);
    }
    if (parts & RETH)
        put32(&at, packet->remote.length);
    if (parts & ATOMIC_ETH) {
        put64(&at, adds ? packet->compare_add : packet->swap);
        put64(&at, adds ? 0 : packet->compare_add);
    }
    if (parts & AETH)
        put32(&at, (uint32_t)packet->syndrome << 24 | (packet->msn & NUMBER_MASK));
    if (parts & ATOMIC_ACK_ETH)
        put64(&at, packet->original);
    if (parts & (IMMEDIATE | IETH))
        put32(&at, parts & IETH ? packet->immediate : be32toh(packet->immediate));
    for (int i = 0; parts & RESERVED && i < CNP_RESERVED_BYTES / 4; i++)
        put32(&at, 0);
    at += packet->size;
    memset(at, 0, pad);
    return at + pad + ICRC_BYTES - bytes;
}

void packet_ask_for_ack(uint8_t *bytes)
{
    bytes[8] |= BTH_WANTS_ACK >> 24;
}

static uint32_t get32(const uint8_t **at)
{
    uint32_t value;

    memcpy(&value, *at, sizeof(value));
    *at += sizeof(value);
    return be32toh(value);
}

static uint64_t get64(const uint8_t **at)
{
    uint64_t high = get32(at);

    return high << 32 | get32(at);
}

static void read_extensions(struct packet *packet, uint16_t parts, const uint8_t *at)
{
    if (parts & DETH) {
        packet->qkey = get32(&at);
        packet->source_qpn = get32(&at) & NUMBER_MASK;
    }
    if (parts & XRCETH)
        packet->srq_number = get32(&at) & NUMBER_MASK;
    if (parts & FETH) {
        uint32_t word = get32(&at);

        packet->placement = word & FETH_PLACEMENT_MASK;
        packet->selectivity = word >> FETH_SELECTIVITY_SHIFT & FETH_SELECTIVITY_MASK;
    }
    if (parts & (RETH | ATOMIC_ETH)) {
        packet->remote.addr = get64(&at);
        packet->remote.lkey = get32(&at);
        packet->remote.length = parts & RETH ? get32(&at) : sizeof(uint64_t);
    }
    if (parts & ATOMIC_ETH) {
        packet->swap = packet->compare_add = get64(&at);
        if (packet->kind.verb == IBV_WR_ATOMIC_CMP_AND_SWP)
            packet->compare_add = get64(&at);
    }
    if (parts & AETH) {
        uint32_t word = get32(&at);

        packet->syndrome = word >> 24;
        packet->msn = word & NUMBER_MASK;
    }
    if (parts & ATOMIC_ACK_ETH)
        packet->original = get64(&at);
    if (parts & (IMMEDIATE | IETH))
        packet->immediate = parts & IETH ? get32(&at) : htobe32(get32(&at));
}

bool packet_read(struct packet *packet, const uint8_t *bytes, uint32_t size)
{
    if (size < BTH_BYTES + ICRC_BYTES || size > PACKET_MAX_BYTES || size % 4)
        return false;

    const uint8_t *at = bytes;
    uint32_t first = get32(&at), second = get32(&at), third = get32(&at);
    uint8_t opcode = first >> 24;
    struct layout layout = layout_of(opcode);
    uint32_t headers = headers_size(layout.parts);
    uint32_t overhead = headers + (first >> BTH_PAD_SHIFT) % 4 + ICRC_BYTES;

    if (layout.kind.role == ROLE_NONE || (first & BTH_VERSION) ||
        (uint16_t)(first | PKEY_FULL_MEMBER) != DEFAULT_PKEY || size < overhead ||
        size - overhead > (layout.parts & PAYLOAD ? PACKET_MAX_PAYLOAD : 0))
        return false;
    *packet = (struct packet){
        .transport = transport_of(opcode, layout.kind.role),
        .kind = layout.kind,
        .solicited = first & BTH_SOLICITED,
        .wants_ack = third & BTH_WANTS_ACK,
        .becn = second & BTH_BACKWARD_CONGESTION,
        .qpn = second & NUMBER_MASK,
        .psn = third & PSN_MASK,
        .payload = bytes + headers,
        .size = size - overhead,
    };
    read_extensions(packet, layout.parts, at);
    return true;
}
