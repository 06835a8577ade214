/* Where a device is on the network, and who may talk to it. IPv4 is held in its mapped form. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>

#include "abi/transport.h"

#define NETWORK_USUAL_PORT 4791
#define LIMIT_PEER_SUBNETS 256

struct udp_address {
    union ibv_gid ip;
    uint32_t scope; /* An interface's index, for an IPv6 link-local address. */
    uint16_t port;  /* In host order. Zero: there is no address. */
};

struct subnet {
    union ibv_gid ip;
    uint32_t prefix_bits; /* Of the 128. */
};

/* With no subnet, anyone. */
struct peer_list {
    uint32_t count;
    struct subnet subnets[LIMIT_PEER_SUBNETS];
};
