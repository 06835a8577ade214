#include "tools/relay/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <sys/ioctl.h>

#include "params/network.h"
#include "roce/ethernet.h"
#include "tools/netlink/netlink.h"

#define TUN_PATH "/dev/net/tun"
/* A container that has a default route of its own keeps that route. */
#define DEFAULT_ROUTE_METRIC 2048

int tap_create(struct tap_device *tap, const char *name, struct reason *reason)
{
    struct ifreq request = {.ifr_flags =
                                (short)(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR | IFF_TUN_EXCL)};

    if (!*name || strlen(name) >= IF_NAMESIZE || strpbrk(name, "%/: \t\n"))
        return reason_set(reason, -EINVAL,
                          "an interface's name has 1 to %d characters, and no %%, /, : or space",
                          IF_NAMESIZE - 1);
    memcpy(request.ifr_name, name, strlen(name));
    *tap = (struct tap_device){.fd = open(TUN_PATH, O_RDWR | O_NONBLOCK | O_CLOEXEC)};
    if (tap->fd < 0)
        return reason_set(reason, -errno,
                          "cannot open " TUN_PATH ": %s; IP traffic needs the tun module, and "
                          "that file's usual mode of 0666",
                          strerror(errno));
    if (ioctl(tap->fd, TUNSETIFF, &request) ||
        ioctl(tap->fd, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN))
        return reason_set(reason, -errno, "cannot create the interface %s: %s", name,
                          errno == EBUSY
                              ? "the namespace has an interface of that name; give --interface"
                              : strerror(errno));
    tap->index = if_nametoindex(name);
    return 0;
}

static struct nlmsghdr *begin_link(struct netlink_buffer *buffer, uint32_t index, uint32_t flags)
{
    struct nlmsghdr *request = netlink_begin(buffer, RTM_NEWLINK);
    struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));

    *link = (struct ifinfomsg){.ifi_index = (int)index, .ifi_flags = flags, .ifi_change = flags};
    return request;
}

/* The network would drop every packet from a link-local address. The kernel may have no IPv6. */
static void forgo_link_local_address(const struct tap_device *tap)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = begin_link(&buffer, tap->index, 0);
    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);

    mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request, ipv6);
    mnl_attr_nest_end(request, families);
    netlink_call(NETLINK_ROUTE, request, &(struct reason){0});
}

static int set_links_up(const struct tap_device *tap, const struct ip_settings *settings,
                        struct reason *reason)
{
    struct mac_address address = ethernet_address_of(&settings->address.ip);
    struct netlink_buffer buffer;
    int error =
        netlink_call(NETLINK_ROUTE, begin_link(&buffer, if_nametoindex("lo"), IFF_UP), reason);
    struct nlmsghdr *request = begin_link(&buffer, tap->index, IFF_UP);

    mnl_attr_put(request, IFLA_ADDRESS, sizeof(address), &address);
    mnl_attr_put_u32(request, IFLA_MTU, settings->mtu_bytes);
    mnl_attr_put_u32(request, IFLA_GSO_MAX_SEGS, settings->gso_segments);
    return error ? error : netlink_call(NETLINK_ROUTE, request, reason);
}

static void put_address(struct nlmsghdr *request, uint16_t type, const union ibv_gid *address)
{
    uint32_t start = gid_is_ipv4(address) ? GID_IPV4_OFFSET : 0;

    mnl_attr_put(request, type, sizeof(*address) - start, address->raw + start);
}

static int change_address(const struct tap_device *tap, const struct subnet *subnet, bool adds,
                          struct reason *reason)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin(&buffer, adds ? RTM_NEWADDR : RTM_DELADDR);
    struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
    union ibv_gid broadcast;

    request->nlmsg_flags |= adds ? NLM_F_CREATE | NLM_F_REPLACE : 0;
    *header =
        (struct ifaddrmsg){gid_is_ipv4(&subnet->ip) ? AF_INET : AF_INET6,
                           subnet_prefix_length(subnet), IFA_F_NODAD, .ifa_index = tap->index};
    put_address(request, IFA_LOCAL, &subnet->ip);
    put_address(request, IFA_ADDRESS, &subnet->ip);
    if (subnet_find_broadcast(subnet, &broadcast))
        put_address(request, IFA_BROADCAST, &broadcast);
    return netlink_call(NETLINK_ROUTE, request, reason);
}

/* Without a router every address is on the link, so endpoints that are added later are reached. */
static int change_default_route(const struct tap_device *tap, const struct ip_settings *settings,
                                bool adds, struct reason *reason)
{
    struct netlink_buffer buffer;
    struct nlmsghdr *request = netlink_begin(&buffer, adds ? RTM_NEWROUTE : RTM_DELROUTE);
    struct rtmsg *route = mnl_nlmsg_put_extra_header(request, sizeof(*route));
    bool has_router = gid_is_unicast(&settings->router);

    request->nlmsg_flags |= adds ? NLM_F_CREATE : 0;
    *route = (struct rtmsg){.rtm_family = gid_is_ipv4(&settings->address.ip) ? AF_INET : AF_INET6,
                            .rtm_table = RT_TABLE_MAIN,
                            .rtm_protocol = RTPROT_STATIC,
                            .rtm_scope = has_router ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK,
                            .rtm_type = RTN_UNICAST};
    mnl_attr_put_u32(request, RTA_OIF, tap->index);
    mnl_attr_put_u32(request, RTA_PRIORITY, DEFAULT_ROUTE_METRIC + tap->index);
    if (has_router)
        put_address(request, RTA_GATEWAY, &settings->router);
    return netlink_call(NETLINK_ROUTE, request, reason);
}

int tap_configure(struct tap_device *tap, const struct ip_settings *settings, struct reason *reason)
{
    struct ip_settings old = tap->settings;
    struct reason cause;

    if (old.mtu_bytes == settings->mtu_bytes && gid_equals(&old.router, &settings->router) &&
        subnet_equals(&old.address, &settings->address))
        return 0;
    if (gid_is_unicast(&old.address.ip)) {
        change_default_route(tap, &old, false, &cause);
        if (!subnet_equals(&old.address, &settings->address))
            change_address(tap, &old.address, false, &cause);
    }
    tap->settings = *settings;
    forgo_link_local_address(tap);

    int error = set_links_up(tap, settings, &cause);
    if (!error && gid_is_unicast(&settings->address.ip) &&
        !(error = change_address(tap, &settings->address, true, &cause)))
        error = change_default_route(tap, settings, true, &cause);
    return error ? reason_set(reason, error, "cannot configure the interface: %.300s", cause.text)
                 : 0;
}

void tap_set_carrier(const struct tap_device *tap, bool has_carrier)
{
    ioctl(tap->fd, TUNSETCARRIER, &(int){has_carrier});
}
