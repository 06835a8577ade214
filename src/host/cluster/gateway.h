/*
 * A gateway relays between VXLAN and the plain RoCEv2 of a network's physical peers. It binds a UDP
 * socket to the address of each exposed endpoint, so a physical peer sees that endpoint as an
 * ordinary RoCEv2 host. The engine passes outbound packets to the gateway over each link's
 * `gateway_fds`.
 *
 * Only the net agent's thread relays and updates, so the gateway has no lock. It reads the table
 * under the overlay's lock.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"

/* The socket that stands in for one exposed endpoint. */
struct gateway_proxy {
    struct list link;
    uint32_t network;
    struct udp_socket socket; /* Its `fd` is negative while the address cannot be bound. */
};

struct gateway {
    struct nic *nic;
    int epoll_fd; /* Readable when gateway_relay() has work. */
    struct list proxies;
    uint8_t buffer[64 * KIB];
};

/* Returns 0 or a negative errno. */
int gateway_open(struct gateway *gateway, struct nic *nic);
void gateway_close(struct gateway *gateway);

/* Opens and closes proxies to match the current table, and retries those that failed to bind. */
void gateway_update(struct gateway *gateway);

/* Relays a bounded batch of the waiting packets, without blocking. */
void gateway_relay(struct gateway *gateway);
