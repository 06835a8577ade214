/* The addresses of a RoCEv2 packet, which are in its IP, UDP and VXLAN headers. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <string.h>

/* What is inside a packet of a virtual network. Zeroed memory is for one of the physical network.
 */
struct tunnel {
    uint32_t network;
    uint16_t port; /* Of one that has come, its source's. */
    uint16_t hop_limit;
    union ibv_gid near, far;
    bool is_verified; /* It has come with a right tag. */
    bool replicates;  /* Of one that is sent: it asks a service node to replicate it. */
    /* Across routers, the VNI of the packets in the other direction. Otherwise zero. */
    uint32_t return_network;
};

static inline bool tunnel_equals(const struct tunnel *a, const struct tunnel *b)
{
    return a->network == b->network &&
           (!a->network || (memcmp(&a->near, &b->near, sizeof(a->near)) == 0 &&
                            memcmp(&a->far, &b->far, sizeof(a->far)) == 0));
}

/* Whether a received packet belongs to the connection that sends its packets with `sent`. */
static inline bool tunnel_is_reverse_of(const struct tunnel *received, const struct tunnel *sent)
{
    if (!sent->return_network && !received->return_network)
        return tunnel_equals(received, sent);
    return received->network == sent->return_network && received->return_network == sent->network &&
           memcmp(&received->near, &sent->near, sizeof(sent->near)) == 0 &&
           memcmp(&received->far, &sent->far, sizeof(sent->far)) == 0;
}

/* Where a datagram goes or came from, and the fields of its IP header that a QP chooses. */
struct address_vector {
    union ibv_gid peer;
    uint16_t port;
    uint8_t traffic_class, hop_limit;
    struct tunnel tunnel; /* The socket ignores it. */
};
