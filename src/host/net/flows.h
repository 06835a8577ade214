/*
 * Evaluates a network's access rules, in which the first match decides. The rules refer only to
 * virtual addresses, so they are the same on every host. This is the logical pipeline, the upper of
 * the two layers in NVP (Koponen et al.); table.h is the lower layer. These are pure functions.
 */
#pragma once

#include "abi/network.h"

#define NET_MAX_RULES 4096

/* A set of transports or of operations is a mask, with a bit for each value. */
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
    /* If zero, the rule matches any port, and traffic without a port. */
    uint16_t first_port, last_port;
    struct subnet from, to;
};

struct flows {
    bool allows_by_default;
    uint32_t rule_count;
    struct net_rule *rules;
};

/* Describes the requests that one address sends to another. */
struct net_query {
    union ibv_gid from, to;
    enum net_transport transport;
    uint16_t port;     /* The listener's port if rdma_cm made the connection, and otherwise zero. */
    bool from_listens; /* `from` is the connection's passive end. */
};

/* Returns the index of the first rule that matches, or `rule_count` if none does. */
uint32_t flows_match(const struct flows *flows, const struct net_query *query,
                     enum net_operation operation);

/* Returns the set of operations that the rules allow. */
uint32_t flows_allowed(const struct flows *flows, const struct net_query *query);

static inline enum net_transport net_transport_of(enum ibv_qp_type type)
{
    return transport_is_reliable(type) ? NET_RC : type == IBV_QPT_UC ? NET_UC : NET_UD;
}

/* Returns the opcode's operation as a set, which is empty for a local opcode such as a bind. */
static inline uint32_t net_operation_of(uint32_t opcode)
{
    return opcodes_include(SEND_OPCODES | OPCODE(SEND_WITH_INV), opcode) << NET_SEND |
           opcodes_include(WRITE_OPCODES | PLACEMENT_OPCODES, opcode) << NET_WRITE |
           (opcode == IBV_WR_RDMA_READ) << NET_READ |
           opcodes_include(ATOMIC_OPCODES, opcode) << NET_ATOMIC;
}

/* Returns the set of operations that a transport supports. */
static inline uint32_t net_operations_of(enum net_transport transport)
{
    return transport == NET_RC   ? NET_ALL_OPERATIONS
           : transport == NET_UC ? 1U << NET_SEND | 1U << NET_WRITE
                                 : 1U << NET_SEND;
}
