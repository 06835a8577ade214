/*
 * The network namespaces of rdma_cm's clients. The kernel names a client's namespace, and the
 * daemon looks into it through two sockets that the client has made there. That takes no privilege.
 * Call these without the exchange's lock.
 */
#pragma once

#include "host/cm/addr.h"
#include "host/cm/netlink.h"
#include "host/cm/probe.h"
#include "host/nic/overlay/vport.h"
#include "host/usage/usage.h"
#include "ipc/message.h"

/* In place of a namespace's cookie. Other hosts and virtual networks lead here too. */
#define CM_NETNS_OF_DAEMON 0

/*
 * A namespace, as the channels of one user and account share it. Whoever passed the sockets can
 * still read from them, so no other user's channels depend on them.
 */
struct cm_netns {
    struct list link;    /* On the exchange's list, if it has sockets. */
    uint32_t references; /* Under the exchange's lock. */
    uint64_t cookie;     /* The kernel's; but CM_NETNS_OF_DAEMON for the daemon's own. */
    uid_t uid;
    char account[LIMIT_NAME_SIZE];
    /* Both are -1 in the daemon's own namespace, and if the client could make none. */
    int netlink_fd;
    struct probe_socket udp;
    pthread_mutex_t netlink_lock;
};

struct cm_netns_table {
    pthread_mutex_t lock; /* Protects the list, and the `holders` of every namespace. */
    struct list entries;
};

/* A connection that asks to become a channel. */
struct cm_client {
    int socket;
    uid_t uid;
    const struct vport *vport;
    struct session_usage *usage; /* It pays for the sockets that are kept. */
    const struct descriptors *passed;
};

void cm_netns_table_init(struct cm_netns_table *table);

/* Gives the client's namespace, held. Returns 0, or a negative errno with the cause. */
int cm_netns_get(struct cm_netns **netns, struct cm_netns_table *table,
                 const struct cm_client *client, struct reason *reason);
void cm_netns_put(struct cm_netns *netns, struct cm_netns_table *table);

/* Holds all that have sockets. The caller releases each, and frees the array. NULL if none. */
struct cm_netns **cm_netns_get_all(struct cm_netns_table *table, size_t *count);

bool cm_netns_have_same_owner(const struct cm_netns *a, const struct cm_netns *b);

/* Whether an address is a loopback one, or on one of the namespace's interfaces. */
bool cm_netns_has_address(struct cm_netns *netns, const struct cm_addr *address);

/* As cm_netlink_find_route(). With `netns` NULL, in the daemon's own namespace. */
bool cm_netns_find_route(struct cm_netns *netns, const union ibv_gid *from,
                         const struct udp_address *to, struct kernel_route *route);
