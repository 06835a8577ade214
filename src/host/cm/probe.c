#include "host/cm/probe.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "params/network.h"

/* Long enough for ARP or neighbour discovery to try twice. */
#define PROBE_TIMEOUT_NS (2 * SECOND)
#define FIRST_RETRY_NS MILLISECOND
#define MAX_RETRY_NS (128 * MILLISECOND)
/* More datagrams than a socket buffer of the default size holds. */
#define MAX_READS 512

int probe_socket_init(struct probe_socket *udp, int fd)
{
    union socket_address address = {0};
    socklen_t size = sizeof(address);

    *udp = (struct probe_socket){.fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&udp->pending);
    if (getsockname(fd, &address.any, &size))
        return -errno;
    if (address.any.sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){false}, sizeof(int));
    /* An unbound socket's name is the wildcard, with port 0. */
    if (bind(fd, &address.any, size) || getsockname(fd, &address.any, &size))
        return -errno;
    udp->port = udp_address_from_socket(&address.any).port;
    return 0;
}

static void register_leg(struct probe_socket *udp, struct probe_leg *leg)
{
    arc4random_buf(leg->nonce, sizeof(leg->nonce));
    pthread_mutex_lock(&udp->lock);
    list_append(&udp->pending, &leg->link);
    pthread_mutex_unlock(&udp->lock);
}

static void unregister_leg(struct probe_socket *udp, struct probe_leg *leg)
{
    pthread_mutex_lock(&udp->lock);
    list_remove(&leg->link);
    pthread_mutex_unlock(&udp->lock);
}

/* Drains the socket, and marks the legs that have arrived, including other threads' legs. */
static void receive_legs(struct probe_socket *udp)
{
    pthread_mutex_lock(&udp->lock);
    for (int i = 0; i < MAX_READS; i++) {
        uint8_t nonce[sizeof((struct probe_leg){0}.nonce)] = {0};
        union socket_address sender = {0};

        if (recvfrom(udp->fd, nonce, sizeof(nonce), MSG_DONTWAIT, &sender.any,
                     &(socklen_t){sizeof(sender)}) < 0)
            break;
        list_for_each (leg, &udp->pending, struct probe_leg, link) {
            if (!leg->has_arrived && memcmp(leg->nonce, nonce, sizeof(nonce)) == 0) {
                leg->sender = udp_address_from_socket(&sender.any);
                leg->has_arrived = true;
            }
        }
    }
    pthread_mutex_unlock(&udp->lock);
}

static void put_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *header = message->msg_control;

    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(header), value, size);
    message->msg_controllen = CMSG_SPACE(size);
}

/* A failure to send is treated as a loss. */
static void send_leg(const struct probe_socket *udp, const union ibv_gid *source,
                     const struct udp_address *destination, struct probe_leg *leg)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    } control = {0};
    union socket_address to;
    struct in_pktinfo ipv4 = {0};
    struct in6_pktinfo ipv6 = {0};
    struct msghdr message = {.msg_name = &to,
                             .msg_namelen = udp_address_to_socket(destination, &to),
                             .msg_iov = &(struct iovec){leg->nonce, sizeof(leg->nonce)},
                             .msg_iovlen = 1,
                             .msg_control = &control};

    memcpy(&ipv4.ipi_spec_dst, source->raw + GID_IPV4_OFFSET, sizeof(ipv4.ipi_spec_dst));
    memcpy(&ipv6.ipi6_addr, source, sizeof(ipv6.ipi6_addr));
    if (gid_is_ipv4(source))
        put_control(&message, IPPROTO_IP, IP_PKTINFO, &ipv4, sizeof(ipv4));
    else
        put_control(&message, IPPROTO_IPV6, IPV6_PKTINFO, &ipv6, sizeof(ipv6));
    sendmsg(udp->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/*
 * Advances a probe without waiting, which between namespaces usually completes it. Returns whether
 * the probe has come back. A socket is drained before each send to it, so that its buffer has room.
 */
static bool advance(struct probe_socket *origin, const union ibv_gid *source,
                    struct udp_address destination, struct probe *probe)
{
    destination.port = probe->target->port;
    receive_legs(probe->target);
    if (!probe->out.has_arrived) {
        send_leg(origin, source, &destination, &probe->out);
        receive_legs(probe->target);
    }
    if (!probe->out.has_arrived)
        return false;
    receive_legs(origin);
    if (!probe->back.has_arrived) {
        send_leg(probe->target, &destination.ip, &probe->out.sender, &probe->back);
        receive_legs(origin);
    }
    return probe->back.has_arrived;
}

void probes_run(struct probe_socket *origin, const union ibv_gid *source,
                const struct udp_address *destination, struct probe *probes, size_t count)
{
    uint64_t deadline_ns = clock_now_ns() + PROBE_TIMEOUT_NS;
    bool is_last_round = false;

    for (size_t i = 0; i < count; i++) {
        register_leg(probes[i].target, &probes[i].out);
        register_leg(origin, &probes[i].back);
    }
    for (uint64_t gap_ns = FIRST_RETRY_NS;; gap_ns = min_u64(2 * gap_ns, MAX_RETRY_NS)) {
        size_t returned = 0;

        for (size_t i = 0; i < count; i++)
            returned += advance(origin, source, *destination, &probes[i]);
        if (returned == count || is_last_round)
            break;
        /* Run one more round after a success, to detect a second target that also answers. */
        is_last_round = returned || clock_now_ns() >= deadline_ns;
        clock_sleep(gap_ns);
    }
    for (size_t i = 0; i < count; i++) {
        unregister_leg(probes[i].target, &probes[i].out);
        unregister_leg(origin, &probes[i].back);
    }
}
