/*
 * Queries the addresses and routes of the network namespace in which a NETLINK_ROUTE socket was
 * created. Channels' threads call these functions, and must not overlap calls on one socket. The
 * client may still hold the socket and interfere, so no call blocks, and each call reads a bounded
 * number of messages.
 */
#pragma once

#include "abi/network.h"

struct kernel_route {
    union ibv_gid source;
    union ibv_gid gateway; /* All zeros if the destination is on the link. */
    uint32_t interface;
};

/*
 * Dumps all addresses and searches them here. A query that named the address would reveal it to the
 * client, which can also read the socket.
 */
bool cm_netlink_has_address(int socket, const union ibv_gid *ip);

/*
 * Returns whether a unicast route leads out of the namespace to `to`. `from` is NULL if the kernel
 * is to choose the source.
 */
bool cm_netlink_find_route(int socket, const union ibv_gid *from, const struct udp_address *to,
                           struct kernel_route *route);
