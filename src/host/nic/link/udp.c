#include "host/nic/link/udp.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "params/network.h"

/* Without privilege, the kernel grants no more than net.core.rmem_max and wmem_max. */
#define BUFFER_BYTES (4 * MIB)
#define CONTROL_BYTES (3 * CMSG_SPACE(sizeof(int)))

/* The names of the same socket options in IPv4 and in IPv6. */
static const struct ip_family {
    int domain, level;
    int discover_mtu, traffic_class, hop_limit, receive_traffic_class, receive_hop_limit;
} ipv4 = {AF_INET, IPPROTO_IP, IP_MTU_DISCOVER, IP_TOS, IP_TTL, IP_RECVTOS, IP_RECVTTL},
  ipv6 = {AF_INET6,      IPPROTO_IPV6,    IPV6_MTU_DISCOVER, IPV6_TCLASS,
          IPV6_HOPLIMIT, IPV6_RECVTCLASS, IPV6_RECVHOPLIMIT};

/* The storage that one `struct mmsghdr` points to. */
struct message_parts {
    union socket_address address;
    struct iovec bytes;
    alignas(struct cmsghdr) uint8_t control[CONTROL_BYTES];
};

static const struct ip_family *family_of(const struct udp_socket *udp)
{
    return gid_is_ipv4(&udp->address.ip) ? &ipv4 : &ipv6;
}

static int set_option(const struct udp_socket *udp, int level, int name, int value)
{
    return setsockopt(udp->fd, level, name, &value, sizeof(value));
}

static void enlarge_receive_buffer(const struct udp_socket *udp)
{
    int granted = 0;
    socklen_t size = sizeof(granted);

    if (set_option(udp, SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES))
        set_option(udp, SOL_SOCKET, SO_RCVBUF, BUFFER_BYTES);
    getsockopt(udp->fd, SOL_SOCKET, SO_RCVBUF, &granted, &size);
    if (granted < (int)(BUFFER_BYTES / 2))
        log_line(
            "bursts of packets may be lost in a socket of %d KiB; raise net.core.rmem_max to %d",
            granted / 1024, (int)BUFFER_BYTES);
}

static int set_options(const struct udp_socket *udp)
{
    const struct ip_family *family = family_of(udp);
    bool listens = udp->address.port;

    /*
     * RoCE packets are never fragmented. On an unconnected socket, forbidding fragmentation also
     * makes the IPv4 identification predictable, which the ICRC needs.
     */
    return set_option(udp, family->level, family->discover_mtu, IP_PMTUDISC_DO) ||
           set_option(udp, SOL_SOCKET, SO_SNDBUF, BUFFER_BYTES) ||
           set_option(udp, SOL_SOCKET, SO_RCVBUF, 0) ||
           set_option(udp, family->level, family->receive_traffic_class, listens) ||
           set_option(udp, family->level, family->receive_hop_limit, listens) ||
           set_option(udp, SOL_UDP, UDP_GRO, listens);
}

int udp_open(struct udp_socket *udp, const struct udp_address *address)
{
    union socket_address bound;
    socklen_t size = udp_address_to_socket(address, &bound);

    udp->address = *address;
    udp->fd = socket(family_of(udp)->domain, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (udp->fd < 0)
        return -errno;
    if (set_options(udp) || bind(udp->fd, &bound.any, size) ||
        getsockname(udp->fd, &bound.any, &size)) {
        int error = -errno;

        udp_close(udp);
        return error;
    }
    if (address->port)
        enlarge_receive_buffer(udp);
    udp->address.port = udp_address_from_socket(&bound.any).port;
    return 0;
}

void udp_close(const struct udp_socket *udp)
{
    close(udp->fd);
}

static struct mmsghdr message_of(struct message_parts *parts)
{
    return (struct mmsghdr){.msg_hdr = {.msg_name = &parts->address,
                                        .msg_namelen = sizeof(parts->address),
                                        .msg_iov = &parts->bytes,
                                        .msg_iovlen = 1,
                                        .msg_control = parts->control,
                                        .msg_controllen = sizeof(parts->control)}};
}

static void read_message(const struct ip_family *family, struct mmsghdr *message,
                         struct udp_datagram *datagram)
{
    struct msghdr *header = &message->msg_hdr;
    struct udp_address source = udp_address_from_socket(header->msg_name);

    datagram->av = (struct address_vector){.peer = source.ip, .port = source.port};
    datagram->size = datagram->segment_size = message->msg_len;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(header); each; each = CMSG_NXTHDR(header, each)) {
        int value = *CMSG_DATA(each);

        if (each->cmsg_len == CMSG_LEN(sizeof(value)))
            memcpy(&value, CMSG_DATA(each), sizeof(value));
        if (each->cmsg_level == SOL_UDP)
            datagram->segment_size = value;
        else if (each->cmsg_type == family->traffic_class)
            datagram->av.traffic_class = value;
        else
            datagram->av.hop_limit = value;
    }
}

uint32_t udp_receive(const struct udp_socket *udp, struct udp_datagram *datagrams, uint32_t count)
{
    struct mmsghdr messages[UDP_MOST_DATAGRAMS];
    struct message_parts parts[UDP_MOST_DATAGRAMS];

    for (uint32_t i = 0; i < count; i++) {
        messages[i] = message_of(&parts[i]);
        parts[i].bytes = (struct iovec){datagrams[i].bytes, 64 * KIB};
    }

    int received = recvmmsg(udp->fd, messages, count, 0, NULL);
    for (int i = 0; i < received; i++)
        read_message(family_of(udp), &messages[i], &datagrams[i]);
    return received < 0 ? 0 : received;
}

static void add_control(struct msghdr *header, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *control =
        (struct cmsghdr *)((uint8_t *)header->msg_control + header->msg_controllen);

    memset(control, 0, CMSG_SPACE(size));
    *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(control), value, size);
    header->msg_controllen += CMSG_SPACE(size);
}

static struct mmsghdr write_message(const struct udp_socket *udp,
                                    const struct udp_datagram *datagram,
                                    struct message_parts *parts)
{
    const struct ip_family *family = family_of(udp);
    const struct address_vector *av = &datagram->av;
    struct udp_address destination = {av->peer, udp->address.scope, av->port};
    int traffic_class = av->traffic_class, hop_limit = av->hop_limit;
    uint16_t segment_size = datagram->segment_size;
    struct mmsghdr message = message_of(parts);
    struct msghdr *header = &message.msg_hdr;

    parts->bytes = (struct iovec){datagram->bytes, datagram->size};
    header->msg_namelen = udp_address_to_socket(&destination, &parts->address);
    header->msg_controllen = 0;
    add_control(header, family->level, family->traffic_class, &traffic_class, sizeof(int));
    if (hop_limit)
        add_control(header, family->level, family->hop_limit, &hop_limit, sizeof(int));
    if (segment_size < datagram->size)
        add_control(header, SOL_UDP, UDP_SEGMENT, &segment_size, sizeof(segment_size));
    return message;
}

int udp_send(const struct udp_socket *udp, const struct udp_datagram *datagrams, uint32_t count)
{
    struct mmsghdr messages[UDP_MOST_DATAGRAMS];
    struct message_parts parts[UDP_MOST_DATAGRAMS];

    for (uint32_t i = 0; i < count; i++)
        messages[i] = write_message(udp, &datagrams[i], &parts[i]);

    int sent = sendmmsg(udp->fd, messages, count, 0);
    return sent < 0 ? -errno : sent;
}

uint32_t udp_unsent_bytes(const struct udp_socket *udp)
{
    int size = 0;

    ioctl(udp->fd, SIOCOUTQ, &size);
    return size;
}

uint32_t udp_dropped_packets(const struct udp_socket *udp)
{
    uint32_t meminfo[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof(meminfo);

    getsockopt(udp->fd, SOL_SOCKET, SO_MEMINFO, meminfo, &size);
    return meminfo[SK_MEMINFO_DROPS];
}

int udp_find_interface(const struct udp_socket *udp, char name[IF_NAMESIZE])
{
    /* An address that can be bound and is on no interface is routed to the loopback. */
    struct ifreq request = {.ifr_name = "lo"};
    struct ifaddrs *interfaces;

    if (getifaddrs(&interfaces))
        return -errno;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct udp_address address = udp_address_from_socket(each->ifa_addr);

        /* An alias is named after its interface, with a colon and a label. */
        if (gid_equals(&address.ip, &udp->address.ip) && address.scope == udp->address.scope)
            snprintf(request.ifr_name, IF_NAMESIZE, "%.*s", (int)strcspn(each->ifa_name, ":"),
                     each->ifa_name);
    }
    freeifaddrs(interfaces);
    memcpy(name, request.ifr_name, IF_NAMESIZE);
    return ioctl(udp->fd, SIOCGIFMTU, &request) ? -errno : request.ifr_mtu;
}
