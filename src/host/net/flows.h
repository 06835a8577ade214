/*
 * A network's logical pipeline, the upper of NVP's two layers (Koponen et al.): its rules over
 * virtual addresses, with nothing of where anything is. It is the same on every host.
 */
#pragma once

#include "abi/network.h"

#define NET_MAX_RULES 4096

/* Sets of each have a bit for every one. */
enum net_transport {
    NET_RC,
    NET_UC,
    NET_UD,
    NET_TRANSPORTS,
};

enum net_operation {
    NET_SEND,
    NET_WRITE,
    NET_READ,
    NET_ATOMIC,
    NET_OPERATIONS,
};

#define NET_ALL_OPERATIONS ((1U << NET_OPERATIONS) - 1)

extern const char *const net_transport_names[NET_TRANSPORTS + 1];
extern const char *const net_operation_names[NET_OPERATIONS + 1];

struct net_rule {
    bool allows, has_from, has_to;
    uint8_t transports, operations;
    uint16_t first_port, last_port; /* Zero: any, and none. */
    struct subnet from, to;
};

struct flows {
    bool allows_by_default;
    uint32_t rule_count;
    struct net_rule *rules;
};

/* Requests from one address to another. */
struct net_query {
    union ibv_gid from, to;
    enum net_transport transport;
    uint16_t port; /* The listener's, if rdma_cm made the connection. */
    bool from_listens;
};

/* The first rule that matches, or `rule_count` for none. */
uint32_t flows_match(const struct flows *flows, const struct net_query *query,
                     enum net_operation operation);

/* The set of those that pass. */
uint32_t flows_allowed(const struct flows *flows, const struct net_query *query);

static inline enum net_transport net_transport_of(enum ibv_qp_type type)
{
    return type == IBV_QPT_RC ? NET_RC : type == IBV_QPT_UC ? NET_UC : NET_UD;
}

/* As a set, which is empty for an opcode that goes to no peer. */
static inline uint32_t net_operation_of(uint32_t opcode)
{
    return opcodes_include(SEND_OPCODES | OPCODE(SEND_WITH_INV), opcode) << NET_SEND |
           opcodes_include(WRITE_OPCODES, opcode) << NET_WRITE |
           (opcode == IBV_WR_RDMA_READ) << NET_READ |
           opcodes_include(ATOMIC_OPCODES, opcode) << NET_ATOMIC;
}

/* What a transport can do. */
static inline uint32_t net_operations_of(enum net_transport transport)
{
    return transport == NET_RC   ? NET_ALL_OPERATIONS
           : transport == NET_UC ? 1U << NET_SEND | 1U << NET_WRITE
                                 : 1U << NET_SEND;
}
