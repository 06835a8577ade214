/*
 * An rdma_cm channel: what a connection carries after REQUEST_OPEN_CM, whose handle is the device
 * that the channel's ids use. The socket is the descriptor that the program polls, so it is
 * readable only while an event waits: the daemon then keeps a token of one byte in it.
 *
 * Replies must therefore go another way. Each request brings one end of a socket pair for its own,
 * so threads and forked processes share a channel without a lock.
 */
#pragma once

#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdint.h>

#include <rdma/rdma_user_cm.h>

#define CM_DEVICE_VARIABLE "FAIRVERBS_CM_DEVICE"

/*
 * REQUEST_OPEN_CM brings these, new and unbound, for the daemon to look into the client's network
 * namespace. A client that may not make them brings none. Unless its namespace is the daemon's, it
 * then has only loopback addresses.
 */
enum cm_socket {
    CM_SOCKET_NETLINK,
    CM_SOCKET_UDP,
    CM_SOCKET_COUNT,
};

/* Returns the descriptor, or a negative errno. */
static inline int cm_socket_open(enum cm_socket kind)
{
    int type = SOCK_DGRAM | SOCK_CLOEXEC;
    int fd = kind == CM_SOCKET_NETLINK ? socket(AF_NETLINK, type, NETLINK_ROUTE)
                                       : socket(AF_INET6, type, 0);

    if (fd < 0 && kind == CM_SOCKET_UDP && errno == EAFNOSUPPORT)
        fd = socket(AF_INET, type, 0);
    return fd < 0 ? -errno : fd;
}

/* The kernel's commands. The addresses in them mean nothing to the daemon. */
struct cm_request {
    uint32_t command;
    union {
        uint8_t byte;
        int32_t number;
    } option; /* What set_option.optval points to. */
    union cm_arguments {
        struct rdma_ucm_create_id create_id;
        struct rdma_ucm_destroy_id destroy_id; /* Also to leave a group. */
        struct rdma_ucm_bind_ip bind_ip;
        struct rdma_ucm_resolve_ip resolve_ip;
        struct rdma_ucm_resolve_route resolve_route;
        struct rdma_ucm_query query;
        struct rdma_ucm_connect connect;
        struct rdma_ucm_listen listen;
        struct rdma_ucm_accept accept;
        struct rdma_ucm_reject reject;
        struct rdma_ucm_disconnect disconnect;
        struct rdma_ucm_init_qp_attr init_qp_attr;
        struct rdma_ucm_get_event get_event; /* Never waits: -EAGAIN. */
        struct rdma_ucm_set_option set_option;
        struct rdma_ucm_notify notify;
        struct rdma_ucm_join_ip_mcast join;
        struct rdma_ucm_migrate_id migrate_id;
    } in;
};

struct cm_reply {
    int32_t error;
    uint8_t takes_token;        /* The client must take one token out of the channel, */
    uint8_t takes_source_token; /* or out of the one that an id has migrated from. */
    union cm_response {
        uint32_t id;
        uint32_t events_reported;
        struct rdma_ucm_query_route_resp route;
        struct ib_uverbs_qp_attr qp;
        struct rdma_ucm_event_resp event;
    } out;
};

/* The numbers of enum rdma_cm_event_type, which the kernel's header leaves out. */
enum ucm_event {
    UCM_ADDR_RESOLVED = 0,
    UCM_ADDR_ERROR = 1,
    UCM_ROUTE_RESOLVED = 2,
    UCM_CONNECT_REQUEST = 4,
    UCM_CONNECT_RESPONSE = 5,
    UCM_UNREACHABLE = 7,
    UCM_REJECTED = 8,
    UCM_ESTABLISHED = 9,
    UCM_DISCONNECTED = 10,
    UCM_MULTICAST_JOIN = 12,
    UCM_TIMEWAIT_EXIT = 15,
};
