/*
 * A gateway relays between VXLAN and the plain RoCEv2 of a network's physical peers, through the
 * sockets of gateway_proxies.h. The engine passes outbound packets to the gateway over each link's
 * `gateway_fds`.
 *
 * A standby relays any unicast that reaches it, so the physical network may fail over before or
 * after the hosts do. Multicast reaches both gateways, so only the active gateway relays it.
 *
 * Only the net agent's thread relays and updates, so the gateway has no lock. It reads the table
 * under the overlay's lock.
 */
#pragma once

#include "host/cluster/gateway_proxies.h"
#include "host/nic/verbs/directory.h"

struct gateway {
    struct nic *nic;
    struct gateway_proxies proxies; /* Its `epoll_fd` is readable when gateway_relay() has work. */
    uint8_t buffer[64 * KIB];
};

/* Returns 0 or a negative errno. */
int gateway_open(struct gateway *gateway, struct nic *nic);
void gateway_close(struct gateway *gateway);

/* Relays a bounded batch of the waiting packets, without blocking. */
void gateway_relay(struct gateway *gateway);
