/* The opcodes that each transport supports, the addressing of datagrams, and tests on GIDs. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

#include "abi/placement.h"

/* A set of opcodes has a bit for each enum ibv_wr_opcode. */
#define OPCODE(name) (1U << IBV_WR_##name)
#define SEND_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define WRITE_OPCODES (OPCODE(RDMA_WRITE) | OPCODE(RDMA_WRITE_WITH_IMM))
#define KEY_OPCODES (OPCODE(LOCAL_INV) | OPCODE(BIND_MW) | OPCODE(SEND_WITH_INV))
#define ATOMIC_OPCODES (OPCODE(ATOMIC_CMP_AND_SWP) | OPCODE(ATOMIC_FETCH_AND_ADD))

#define TRANSFER_OPCODES (SEND_OPCODES | WRITE_OPCODES | OPCODE(SEND_WITH_INV) | OPCODE(RDMA_READ))
#define PLACEMENT_OPCODES (1U << WR_FLUSH | OPCODE(ATOMIC_WRITE))

/*
 * The opcodes that ibv_post_send() takes on RC, UC and UD, which are the requests that the gate can
 * hold. Returns the empty set for any other transport.
 */
static inline uint32_t transport_opcodes(uint32_t qp_type)
{
    switch (qp_type) {
    case IBV_QPT_RC:
        return SEND_OPCODES | WRITE_OPCODES | KEY_OPCODES | OPCODE(RDMA_READ) | ATOMIC_OPCODES;
    case IBV_QPT_UC:
        return SEND_OPCODES | WRITE_OPCODES | KEY_OPCODES;
    case IBV_QPT_UD:
        return SEND_OPCODES;
    default:
        return 0;
    }
}

/* The opcodes of the software devices. Returns the empty set for a QP that has no send queue. */
static inline uint32_t device_opcodes(uint32_t qp_type)
{
    return qp_type == IBV_QPT_RC || qp_type == IBV_QPT_XRC_SEND
               ? transport_opcodes(IBV_QPT_RC) | PLACEMENT_OPCODES
               : transport_opcodes(qp_type);
}

/* device_opcodes() as enum ibv_qp_create_send_ops_flags, which differs in the last two bits. */
static inline uint64_t device_send_ops(uint32_t qp_type)
{
    uint32_t opcodes = device_opcodes(qp_type);

    return (opcodes & ~PLACEMENT_OPCODES) |
           (opcodes & PLACEMENT_OPCODES ? QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_ATOMIC_WRITE : 0);
}

static inline bool transport_is_xrc(uint32_t qp_type)
{
    return qp_type == IBV_QPT_XRC_SEND || qp_type == IBV_QPT_XRC_RECV;
}

/* XRC follows RC's rules for acknowledgements, retries and errors. */
static inline bool transport_is_reliable(uint32_t qp_type)
{
    return qp_type == IBV_QPT_RC || transport_is_xrc(qp_type);
}

/* The type of the QP at the other end. */
static inline enum ibv_qp_type transport_peer_type(enum ibv_qp_type type)
{
    return type == IBV_QPT_XRC_SEND   ? IBV_QPT_XRC_RECV
           : type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND
                                      : type;
}

static inline bool opcodes_include(uint32_t opcodes, uint32_t opcode)
{
    return opcode < 32 && (opcodes >> opcode & 1);
}

#define QPN_MASK 0xffffff
#define MULTICAST_QPN QPN_MASK
#define FLOW_LABEL_MASK 0xfffff

/*
 * The receive buffer of a datagram starts with the GRH area. The area holds the IPv6 header, or 20
 * unused bytes and then the IPv4 header.
 */
#define GRH_BYTES 40
#define GRH_IPV4_OFFSET 20
#define GID_IPV4_OFFSET 12

/*
 * The value of `sl` in a datagram's completion. Ethernet has no service level, and mlx5 reports the
 * packet type in that field. UCX relies on the value to find the destination address in the GRH
 * area, on any device.
 */
enum packet_type {
    PACKET_UDP_IPV6 = 0x9,
    PACKET_UDP_IPV4 = 0xa,
};

/* `address` is in network order. */
static inline union ibv_gid gid_from_ipv4(uint32_t address)
{
    union ibv_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};

    memcpy(gid.raw + GID_IPV4_OFFSET, &address, sizeof(address));
    return gid;
}

/* `other` is a GID or an IPv6 address. */
static inline bool gid_equals(const union ibv_gid *gid, const void *other)
{
    return memcmp(gid, other, sizeof(*gid)) == 0;
}

static inline bool gid_is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[GID_IPV4_OFFSET] = {[10] = 0xff, [11] = 0xff};

    return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

static inline bool gid_is_multicast(const union ibv_gid *gid)
{
    return gid_is_ipv4(gid) ? gid->raw[GID_IPV4_OFFSET] >> 4 == 0xe : gid->raw[0] == 0xff;
}

/* Whether the GID stands for every host of a network: 255.255.255.255, 224.0.0.1 or ff02::1. */
static inline bool gid_is_broadcast(const union ibv_gid *gid)
{
    return gid_equals(gid, &(union ibv_gid){{[10] = 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}) ||
           gid_equals(gid, &(union ibv_gid){{[10] = 0xff, 0xff, 224, 0, 0, 1}}) ||
           gid_equals(gid, &(union ibv_gid){{0xff, 0x02, [15] = 1}});
}

/* Whether a datagram to the GID is for the QPs that have attached to that GID. */
static inline bool gid_is_group(const union ibv_gid *gid)
{
    return gid_is_multicast(gid) || gid_is_broadcast(gid);
}

/* Whether the GID can be one host's address: not multicast, not zero, and not broadcast. */
static inline bool gid_is_unicast(const union ibv_gid *gid)
{
    if (gid_is_ipv4(gid))
        return gid->raw[GID_IPV4_OFFSET] != 0 && gid->raw[GID_IPV4_OFFSET] < 0xe0;
    return !gid_is_multicast(gid) && (gid->global.subnet_prefix || gid->global.interface_id);
}

/*
 * The cross-channel work requests WAIT and ENABLE, which order one QP after another inside the
 * device and send nothing. Verbs has no opcodes for them, so the software devices define their own.
 */

enum {
    WR_WAIT = 0xc0,
    WR_ENABLE,
};

/* The opcode of their completions. IBV_WC_DRIVER1 has the IBV_WC_RECV bit, so cannot serve. */
#define WC_CROSS_CHANNEL 0x40

/* In place of a CQ's handle, for a WAIT that has no condition. */
#define WAIT_FOR_NOTHING UINT32_MAX

/* A WAIT that is satisfied at once, but makes the device move on to another QP. */
static inline struct ibv_send_wr wr_zero_wait(void)
{
    return (struct ibv_send_wr){.opcode = (int)WR_WAIT, .wr.rdma.rkey = WAIT_FOR_NOTHING};
}

/* A WAIT that blocks its QP until `cq`, of the same context, has had `count` completions in all. */
static inline struct ibv_send_wr wr_wait(const struct ibv_cq *cq, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_WAIT, .imm_data = count, .wr.rdma.rkey = cq->handle};
}

/*
 * An ENABLE that lets a managed QP of the same context execute its first `count` requests. A count
 * below an earlier count has no effect.
 */
static inline struct ibv_send_wr wr_enable(const struct ibv_qp *managed, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_ENABLE, .imm_data = count, .wr.rdma.rkey = managed->handle};
}
