/*
 * The protocol of an rdma_cm event channel. A connection to the daemon becomes a channel by
 * REQUEST_OPEN_CM, whose handle selects the device for the channel's ids. The preload library
 * writes each cm_request, and the daemon writes each cm_reply.
 *
 * The connection is also the descriptor that the program polls, so it must be readable only while
 * an event is pending. During that time the daemon keeps one-byte tokens in the socket. Each new
 * event adds a token, so that an edge-triggered epoll reports the event.
 *
 * Replies therefore cannot use the connection. Each request passes one end of a socket pair, on
 * which the daemon sends the reply. This also lets threads and forked processes share a channel
 * without a lock.
 */
#pragma once

#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stdint.h>

#include <rdma/rdma_user_cm.h>

/* The environment variable that names the device for rdma_cm. */
#define CM_DEVICE_VARIABLE "FAIRVERBS_CM_DEVICE"

/*
 * The sockets that a client passes with REQUEST_OPEN_CM, new and unbound. The daemon queries the
 * client's network namespace through them. A client that may not create sockets passes none, and
 * then has only loopback addresses, unless it is in the daemon's network namespace.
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

/* A command of the kernel's ucma interface. The daemon ignores the pointers in the arguments. */
struct cm_request {
    /* RDMA_USER_CM_CMD_* */
    uint32_t command;
    union {
        uint8_t byte;
        int32_t number;
    } option; /* What set_option.optval points to. */
    union cm_arguments {
        struct rdma_ucm_create_id create_id;
        struct rdma_ucm_destroy_id destroy_id; /* Also for leaving a multicast group. */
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
        struct rdma_ucm_get_event get_event; /* Never blocks; fails with -EAGAIN instead. */
        struct rdma_ucm_set_option set_option;
        struct rdma_ucm_notify notify;
        struct rdma_ucm_join_ip_mcast join;
        struct rdma_ucm_migrate_id migrate_id;
    } in;
};

struct cm_reply {
    int32_t error;
    uint8_t stale_tokens; /* The client must read this many tokens from this channel. */
    /* The client must read this many tokens from the channel that an id has migrated from. */
    uint8_t stale_source_tokens;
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
