#include "host/cluster/multicast_socket.h"

#include <errno.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "params/network.h"
#include "roce/packet.h"

#define RECEIVE_BUFFER_BYTES (4 * MIB)

static int open_for(const union ibv_gid *address)
{
    return socket(gid_is_ipv4(address) ? AF_INET : AF_INET6,
                  SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Connecting a UDP socket sends nothing, and makes the kernel choose a source address. */
uint32_t multicast_socket_find_interface(const union ibv_gid *peer)
{
    union socket_address address;
    socklen_t size =
        udp_address_to_socket(&(struct udp_address){*peer, .port = ROCE_UDP_PORT}, &address);
    struct udp_socket udp = {.fd = open_for(peer)};
    char name[IF_NAMESIZE];
    uint32_t interface = 0;

    if (udp.fd < 0)
        return 0;
    if (!connect(udp.fd, &address.any, size) && !getsockname(udp.fd, &address.any, &size)) {
        udp.address = udp_address_from_socket(&address.any);
        interface = udp_find_interface(&udp, name) < 0 ? 0 : if_nametoindex(name);
    }
    udp_close(&udp);
    return interface;
}

static int set_option(const struct udp_socket *udp, int level, int name, int value)
{
    return setsockopt(udp->fd, level, name, &value, sizeof(value));
}

int multicast_socket_open(struct udp_socket *udp, const union ibv_gid *group, uint32_t interface)
{
    bool is_ipv4 = gid_is_ipv4(group);
    int level = is_ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
    struct group_req membership = {.gr_interface = interface};
    union socket_address address;

    *udp = (struct udp_socket){open_for(group), {*group, is_ipv4 ? 0 : interface, ROCE_UDP_PORT}};
    if (udp->fd < 0)
        return -errno;

    socklen_t size = udp_address_to_socket(&udp->address, &address);
    memcpy(&membership.gr_group, &address, size);
    /* Several networks may use the group, and each has its own socket. */
    if (set_option(udp, SOL_SOCKET, SO_REUSEADDR, 1) ||
        set_option(udp, SOL_SOCKET, SO_BINDTOIFINDEX, (int)interface) ||
        set_option(udp, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES) ||
        set_option(udp, level, is_ipv4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1) ||
        set_option(udp, level, is_ipv4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1) ||
        bind(udp->fd, &address.any, size) ||
        setsockopt(udp->fd, level, MCAST_JOIN_GROUP, &membership, sizeof(membership))) {
        int error = -errno;

        udp_close(udp);
        return error;
    }
    return 0;
}

bool multicast_socket_direct(const struct udp_socket *udp, uint32_t interface)
{
    struct ip_mreqn request = {.imr_ifindex = (int)interface};

    if (!gid_is_ipv4(&udp->address.ip))
        return !set_option(udp, IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 0) &&
               !set_option(udp, IPPROTO_IPV6, IPV6_MULTICAST_IF, (int)interface);
    return !set_option(udp, IPPROTO_IP, IP_MULTICAST_LOOP, 0) &&
           !setsockopt(udp->fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof(request));
}
