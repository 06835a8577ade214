/*
 * Finds the network namespace that an address leads to. Several namespaces may have the same
 * address, so the daemon sends a UDP datagram with a random nonce to that address, sees which
 * namespace's socket receives it, and sends a second nonce back. Bridges, routes, NAT and firewalls
 * therefore all apply, and a namespace gains nothing by taking an address that is not routed to it.
 *
 * Channels' threads probe without the manager's lock. Each socket has a lock of its own.
 */
#pragma once

#include <pthread.h>

#include "abi/network.h"
#include "base/list.h"

/* A UDP socket of one namespace. Several threads may probe with it at once. */
struct probe_socket {
    int fd;
    uint16_t port;
    pthread_mutex_t lock; /* Serialises reading the socket, and protects `pending`. */
    struct list pending;  /* The legs that are expected to arrive at this socket. */
};

/* One direction of a probe. */
struct probe_leg {
    struct list link;
    uint8_t nonce[16];
    _Atomic bool has_arrived;
    struct udp_address sender; /* The source address that the receiver saw. */
};

struct probe {
    struct probe_socket *target; /* The caller sets this member, and zeroes the legs. */
    struct probe_leg out, back;
};

/* Binds the socket to a free port. The caller still owns `fd`. Returns 0 or a negative errno. */
int probe_socket_init(struct probe_socket *udp, int fd);

/*
 * Sends a probe from `origin` to `destination` for each target. Returns one round after the first
 * probe has come back, or after about two seconds.
 */
void probes_run(struct probe_socket *origin, const union ibv_gid *source,
                const struct udp_address *destination, struct probe *probes, size_t count);
