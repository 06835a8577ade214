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
    NET_TCP,
    NET_UDP,
    NET_ICMP,     /* ICMPv6 too. */
    NET_OTHER_IP, /* Any other protocol of IP. Only a rule that names no kind of traffic matches. */
    NET_TRANSPORTS,
};

#define NET_RDMA_TRANSPORTS (1U << NET_RC | 1U << NET_UC | 1U << NET_UD)

enum net_operation {
    NET_SEND,
    NET_WRITE,
    NET_READ,
    NET_ATOMIC,
    NET_OPERATIONS,
};

#define NET_ALL_OPERATIONS ((1U << NET_OPERATIONS) - 1)

/* The words of a rule's "transport", by enum net_transport. */
extern const char *const net_transport_names[NET_UD + 2];
/* The words of a rule's "protocol", by enum net_transport from NET_UD on. */
extern const char *const net_protocol_names[NET_ICMP - NET_UD + 2];
extern const char *const net_operation_names[NET_OPERATIONS + 1];

struct net_rule {
    bool allows, has_from, has_to;
    bool has_protocol; /* On UD, only such a rule allows replies. */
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
    /*
     * On TCP and UDP, the destination port. On RDMA, the listener's port if rdma_cm made the
     * connection or announced the UD QP. Otherwise zero.
     */
    uint16_t port;
    bool from_listens; /* `from` is the passive end of an RDMA connection. */
    /* Asks whether the rules allow any port, because the sender of a datagram knows only a QPN. */
    bool is_any_port;
    /* A datagram that is allowed too if a rule with a protocol lets `to` send to `from`. */
    bool is_ud_reply;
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

static inline const char *net_transport_name(enum net_transport transport)
{
    return transport < NET_UD          ? net_transport_names[transport]
           : transport == NET_OTHER_IP ? "ip"
                                       : net_protocol_names[transport - NET_UD];
}

/* Returns the set of operations that a transport supports. */
static inline uint32_t net_operations_of(enum net_transport transport)
{
    return transport == NET_RC   ? NET_ALL_OPERATIONS
           : transport == NET_UC ? 1U << NET_SEND | 1U << NET_WRITE
                                 : 1U << NET_SEND;
}
