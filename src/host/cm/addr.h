/* The IP addresses and ports of rdma_cm ids. These are pure functions. */
#pragma once

#include <netinet/in.h>

#include "abi/network.h"

/* An IP address and port. IPv4 addresses are kept in their mapped form. */
struct cm_address {
    sa_family_t family; /* AF_UNSPEC if there is none. */
    uint16_t port;
    uint32_t scope;
    struct in6_addr ip;
};

/* Takes a sockaddr_in too. Returns 0, also for AF_UNSPEC, or -EAFNOSUPPORT. */
int cm_address_read(struct cm_address *address, const struct sockaddr_in6 *given);
void cm_address_write(const struct cm_address *address, struct sockaddr_in6 *shown);

struct cm_address cm_address_of_gid(const uint8_t gid[16], uint16_t port, uint32_t scope);
struct udp_address cm_address_to_udp(const struct cm_address *address);
struct cm_address cm_address_any(sa_family_t family);
struct cm_address cm_address_loopback(sa_family_t family, uint16_t port);
bool cm_address_is_any(const struct cm_address *address);
bool cm_address_is_loopback(const struct cm_address *address);
bool cm_address_is_multicast(const struct cm_address *address);
