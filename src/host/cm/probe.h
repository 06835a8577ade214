/*
 * Finds out which network namespace an address leads to, by sending a UDP datagram there and
 * another back. Each carries a random nonce. So bridges, routes, NAT and firewalls all have their
 * say, and a namespace gains nothing by giving itself an address that is not routed to it.
 */
#pragma once

#include <pthread.h>

#include "abi/network.h"
#include "base/list.h"

/* A UDP socket of one namespace. Several threads may probe with it at once. */
struct probe_socket {
    int fd;
    uint16_t port;
    pthread_mutex_t lock; /* Over reading it, and over the legs that it awaits. */
    struct list pending;
};

/* One direction of a probe. */
struct probe_leg {
    struct list link;
    uint8_t nonce[16];
    _Atomic bool has_arrived;
    struct udp_address sender; /* As the receiver saw it. */
};

struct probe {
    struct probe_socket *target; /* The caller sets this, and zeroes the rest. */
    struct probe_leg out, back;
};

/* Binds the socket, which it does not own. Returns 0 or a negative errno. */
int probe_socket_init(struct probe_socket *udp, int fd);

/*
 * Probes `destination` for each of the targets. It returns soon after the first probe has come
 * back, or after two seconds.
 */
void probes_run(struct probe_socket *origin, const union ibv_gid *source,
                const struct udp_address *destination, struct probe *probes, size_t count);
