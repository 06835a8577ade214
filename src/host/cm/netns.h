/*
 * The network namespaces of rdma_cm's clients. The kernel identifies a client's namespace by a
 * cookie. The daemon queries the namespace through a netlink socket and a UDP socket that the
 * client has created there, which needs no privilege.
 *
 * Channels' threads call these functions, without the manager's lock because the queries can block.
 */
#pragma once

#include "host/cm/addr.h"
#include "host/cm/netlink.h"
#include "host/cm/probe.h"
#include "host/nic/overlay/vport.h"
#include "host/usage/usage.h"
#include "ipc/message.h"

/*
 * The cookie that stands for the daemon's own namespace. Listeners for other hosts, and all ids in
 * virtual networks, have this cookie.
 */
#define CM_NETNS_OF_DAEMON 0

/*
 * A namespace, shared by the channels of one user and account. The client that passed the sockets
 * can still read from them, so other users' channels have entries of their own.
 */
struct cm_netns {
    struct list link;    /* In the table, if the entry has sockets. */
    uint32_t references; /* The table's lock protects this count. */
    uint64_t cookie;     /* SO_NETNS_COOKIE, or CM_NETNS_OF_DAEMON. */
    uid_t uid;
    char account[LIMIT_NAME_SIZE];
    /*
     * Both descriptors are -1 in the daemon's own namespace, and if the client passed no sockets.
     */
    int netlink_fd;
    struct probe_socket udp;
    pthread_mutex_t netlink_lock; /* Serialises queries on `netlink_fd`. */
};

struct cm_netns_table {
    pthread_mutex_t lock; /* Protects the list, and the `references` of every entry. */
    struct list entries;
};

/* A connection that asks to become a channel. */
struct cm_client {
    int socket;
    uid_t uid;
    const struct vport *vport;
    struct session_usage *usage; /* Is charged for the sockets that the daemon keeps. */
    const struct descriptors *passed;
};

void cm_netns_table_init(struct cm_netns_table *table);

/* Gives a reference to the client's namespace. Returns 0, or a negative errno with the cause. */
int cm_netns_get(struct cm_netns **netns, struct cm_netns_table *table,
                 const struct cm_client *client, struct reason *reason);
void cm_netns_put(struct cm_netns *netns, struct cm_netns_table *table);

/*
 * Returns an array with a reference to every namespace that has sockets, or NULL if there is none.
 * The caller drops each reference, and frees the array.
 */
struct cm_netns **cm_netns_get_all(struct cm_netns_table *table, size_t *count);

bool cm_netns_have_same_owner(const struct cm_netns *a, const struct cm_netns *b);

/* Whether the address is a loopback address, or is on one of the namespace's interfaces. */
bool cm_netns_has_address(struct cm_netns *netns, const struct cm_addr *address);

/* Like cm_netlink_find_route(). A NULL `netns` is the daemon's own namespace. */
bool cm_netns_find_route(struct cm_netns *netns, const union ibv_gid *from,
                         const struct udp_address *to, struct kernel_route *route);
