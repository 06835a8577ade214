/* The IP addresses and ports of rdma_cm ids. These are pure functions. */
#pragma once

#include <netinet/in.h>

#include "abi/network.h"

/* An IP address and port. IPv4 addresses are kept in their mapped form. */
struct cm_addr {
    sa_family_t family; /* AF_UNSPEC if there is none. */
    uint16_t port;
    uint32_t scope;
    struct in6_addr ip;
};

/* `given` may also be a sockaddr_in, or have the family AF_UNSPEC. Returns 0 or -EAFNOSUPPORT. */
int cm_addr_read(struct cm_addr *address, const struct sockaddr_in6 *given);
void cm_addr_write(const struct cm_addr *address, struct sockaddr_in6 *shown);

struct cm_addr cm_addr_of_gid(const uint8_t gid[16], uint16_t port, uint32_t scope);
struct udp_address cm_addr_to_udp(const struct cm_addr *address);
struct cm_addr cm_addr_any(sa_family_t family);
struct cm_addr cm_addr_loopback(sa_family_t family, uint16_t port);
bool cm_addr_is_any(const struct cm_addr *address);
bool cm_addr_is_loopback(const struct cm_addr *address);
bool cm_addr_is_multicast(const struct cm_addr *address);
