/*
 * A gateway's sockets on the physical network. The gateway binds a socket to the address of each
 * exposed endpoint, so a physical peer sees that endpoint as an ordinary RoCEv2 host. It also has a
 * socket for each multicast group of its physical peers. A standby keeps the same sockets, so that
 * it has nothing to set up when it takes over.
 *
 * Only the net agent's thread calls these functions, which may block.
 */
#pragma once

#include "host/nic/link/link.h"

/* The socket of one exposed endpoint, or of one group on one interface. */
struct gateway_proxy {
    struct list link;
    uint32_t network;
    uint32_t interface;       /* Of a group. Zero for an endpoint. */
    struct udp_socket socket; /* Its `fd` is negative while the socket cannot be opened. */
    bool has_standby;         /* Another host may hold the address at present. */
    bool is_wanted, has_warned;
};

struct gateway_proxies {
    int epoll_fd; /* Watches each socket, with the proxy as the event's pointer. */
    struct list all;
};

/* Returns 0 or a negative errno. Call gateway_proxies_close() in either case. */
int gateway_proxies_open(struct gateway_proxies *proxies);
void gateway_proxies_close(struct gateway_proxies *proxies);

/* Opens and closes proxies to match the table, which may be NULL. Retries those that failed. */
void gateway_proxies_update(struct gateway_proxies *proxies, const struct net_table *table);

/*
 * Lists the networks with a standby for which this machine lacks an exposed address on a running
 * interface. Binds the addresses that have arrived since the last call.
 */
void gateway_proxies_check(struct gateway_proxies *proxies, struct unready_networks *unready);

/* Returns NULL if there is no such proxy. */
struct gateway_proxy *gateway_proxies_find(const struct gateway_proxies *proxies, uint32_t network,
                                           const union ibv_gid *address, uint32_t interface);
