/*
 * Multicast on the physical network, for a gateway. The functions keep no state and may block, so
 * the engine's thread must not call them.
 */
#pragma once

#include "host/nic/link/udp.h"

/* Returns the index of the interface that leads to an address, or zero if there is no route. */
uint32_t multicast_socket_find_interface(const union ibv_gid *peer);

/*
 * Opens a socket that receives the RoCEv2 packets of a group on one interface. The kernel then
 * reports the membership to switches, with IGMP or MLD. Returns 0 or a negative errno.
 */
int multicast_socket_open(struct udp_socket *udp, const union ibv_gid *group, uint32_t interface);

/* Makes a unicast socket send its multicast through the interface. Returns whether it succeeded. */
bool multicast_socket_direct(const struct udp_socket *udp, uint32_t interface);
