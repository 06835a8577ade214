/*
 * The UDP address of a software device, and the list of peers that may reach the device. An IPv4
 * address is stored as an IPv4-mapped IPv6 address.
 */
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include "abi/transport.h"

#define NETWORK_DEFAULT_PORT 4791
#define LIMIT_PEER_SUBNETS 256

struct udp_address {
    union ibv_gid ip;
    uint32_t scope; /* An interface's index, for an IPv6 link-local address. */
    uint16_t port;  /* In host order. Zero: there is no address. */
};

struct subnet {
    union ibv_gid ip;
    uint32_t prefix_bits; /* Counted in the 128-bit form, also for IPv4. */
};

/* An empty list allows every address. */
struct peer_list {
    uint32_t count;
    struct subnet subnets[LIMIT_PEER_SUBNETS];
};
