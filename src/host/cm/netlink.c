#include "host/cm/netlink.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

#include "base/util.h"

#define REQUEST_BYTES 256
#define BATCH_BYTES (32 * KIB)
/* Enough for 10,000 addresses of a family. */
#define MAX_BATCHES 40

typedef void message_handler(const struct nlmsghdr *message, void *context);

/* Returns whether the response has more batches. */
static bool read_batch(const void *batch, int size, message_handler *handle, void *context)
{
    bool has_more = false;

    for (const struct nlmsghdr *message = batch; mnl_nlmsg_ok(message, size);
         message = mnl_nlmsg_next(message, &size)) {
        if (message->nlmsg_type >= NLMSG_MIN_TYPE)
            handle(message, context);
        has_more = message->nlmsg_type != NLMSG_DONE && (message->nlmsg_flags & NLM_F_MULTI);
    }
    return has_more;
}

/*
 * The kernel queues each batch during the preceding send or receive, so there is no need to wait.
 */
static void query(int socket, const struct nlmsghdr *request, message_handler *handle,
                  void *context)
{
    alignas(struct nlmsghdr) char batch[BATCH_BYTES];
    const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};

    /* Discard what remains of an earlier response that was too long. */
    for (int i = 0; i < MAX_BATCHES && recv(socket, batch, sizeof(batch), MSG_DONTWAIT) > 0; i++)
        continue;
    if (sendto(socket, request, request->nlmsg_len, MSG_DONTWAIT, (const struct sockaddr *)&kernel,
               sizeof(kernel)) < 0)
        return;
    for (int i = 0; i < MAX_BATCHES; i++) {
        struct sockaddr_nl sender = {0};
        ssize_t size = recvfrom(socket, batch, sizeof(batch), MSG_DONTWAIT,
                                (struct sockaddr *)&sender, &(socklen_t){sizeof(sender)});

        if (size <= 0 || sender.nl_pid != 0 || !read_batch(batch, (int)size, handle, context))
            return;
    }
}

static const struct nlattr *find_attribute(const struct nlmsghdr *message, size_t header_size,
                                           uint16_t type)
{
    const struct nlattr *attribute;

    mnl_attr_for_each(attribute, message, header_size)
    {
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    }
    return NULL;
}

/* Leaves `ip` as it is if the attribute is NULL. */
static void read_ip(const struct nlattr *attribute, union ibv_gid *ip)
{
    if (attribute && mnl_attr_get_payload_len(attribute) == sizeof(struct in_addr))
        *ip = gid_from_ipv4(mnl_attr_get_u32(attribute));
    else if (attribute && mnl_attr_get_payload_len(attribute) == sizeof(*ip))
        memcpy(ip, mnl_attr_get_payload(attribute), sizeof(*ip));
}

/* Returns the address's length in bits. */
static uint8_t put_ip(struct nlmsghdr *request, uint16_t type, const union ibv_gid *ip)
{
    size_t offset = gid_is_ipv4(ip) ? GID_IPV4_OFFSET : 0;

    mnl_attr_put(request, type, sizeof(*ip) - offset, ip->raw + offset);
    return 8 * (sizeof(*ip) - offset);
}

static uint8_t family_of(const union ibv_gid *ip)
{
    return gid_is_ipv4(ip) ? AF_INET : AF_INET6;
}

struct address_search {
    const union ibv_gid *wanted;
    bool is_found;
};

static void handle_address(const struct nlmsghdr *message, void *context)
{
    struct address_search *search = context;
    union ibv_gid ip = {0};

    if (message->nlmsg_type != RTM_NEWADDR)
        return;
    /*
     * On a point-to-point link, IFA_ADDRESS is the peer's address and IFA_LOCAL is the link's own.
     */
    read_ip(find_attribute(message, sizeof(struct ifaddrmsg), IFA_ADDRESS), &ip);
    read_ip(find_attribute(message, sizeof(struct ifaddrmsg), IFA_LOCAL), &ip);
    search->is_found |= gid_equals(&ip, search->wanted);
}

bool cm_netlink_has_address(int socket, const union ibv_gid *ip)
{
    alignas(struct nlmsghdr) char bytes[REQUEST_BYTES] = {0};
    struct nlmsghdr *request = mnl_nlmsg_put_header(bytes);
    struct ifaddrmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));
    struct address_search search = {.wanted = ip};

    request->nlmsg_type = RTM_GETADDR;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    header->ifa_family = family_of(ip);
    query(socket, request, handle_address, &search);
    return search.is_found;
}

static void handle_route(const struct nlmsghdr *message, void *context)
{
    const struct rtmsg *header = mnl_nlmsg_get_payload(message);
    struct kernel_route *route = context;

    if (message->nlmsg_type != RTM_NEWROUTE || header->rtm_type != RTN_UNICAST)
        return;

    const struct nlattr *interface = find_attribute(message, sizeof(*header), RTA_OIF);
    route->interface = interface ? mnl_attr_get_u32(interface) : 0;
    read_ip(find_attribute(message, sizeof(*header), RTA_PREFSRC), &route->source);
    read_ip(find_attribute(message, sizeof(*header), RTA_GATEWAY), &route->gateway);
}

bool cm_netlink_find_route(int socket, const union ibv_gid *from, const struct udp_address *to,
                           struct kernel_route *route)
{
    alignas(struct nlmsghdr) char bytes[REQUEST_BYTES] = {0};
    struct nlmsghdr *request = mnl_nlmsg_put_header(bytes);
    struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

    request->nlmsg_type = RTM_GETROUTE;
    request->nlmsg_flags = NLM_F_REQUEST;
    header->rtm_family = family_of(&to->ip);
    header->rtm_dst_len = put_ip(request, RTA_DST, &to->ip);
    if (from)
        header->rtm_src_len = put_ip(request, RTA_SRC, from);
    if (to->scope)
        mnl_attr_put_u32(request, RTA_OIF, to->scope);
    *route = (struct kernel_route){0};
    query(socket, request, handle_route, route);
    if (from)
        route->source = *from;
    return route->interface && gid_is_unicast(&route->source);
}
