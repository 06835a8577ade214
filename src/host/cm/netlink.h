/*
 * Asks the kernel about the addresses and routes of the network namespace in which a NETLINK_ROUTE
 * socket was made. Calls on one socket must not overlap. A client may hold the socket too, so no
 * call waits for a message, and each reads only so many.
 */
#pragma once

#include "abi/network.h"

struct kernel_route {
    union ibv_gid source;
    union ibv_gid gateway; /* All zeros if the destination is on the link. */
    uint32_t interface;
};

/* The question does not name the address, since the socket's other holder can read the answer. */
bool cm_netlink_has_address(int socket, const union ibv_gid *ip);

/*
 * Returns whether a unicast route leads out of the namespace to `to`. `from` is NULL if the kernel
 * is to choose the source.
 */
bool cm_netlink_find_route(int socket, const union ibv_gid *from, const struct udp_address *to,
                           struct kernel_route *route);
