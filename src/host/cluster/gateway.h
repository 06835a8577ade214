/*
 * A gateway relays between VXLAN and the plain RoCEv2 of a network's physical peers. To them it is
 * each exposed endpoint, under that endpoint's own address. For one thread, not the engine's.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/* The socket at one exposed address. */
struct gateway_proxy {
    struct list link;
    uint32_t network;
    struct udp_socket socket; /* Its descriptor is negative while this host lacks the address. */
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

/* Opens and closes doors as the table in force has them. */
void gateway_update(struct gateway *gateway);

void gateway_relay(struct gateway *gateway);
