#include "params/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>

#include "base/units.h"

#define LONGEST_TEXT 100
#define IPV6_BITS 128
#define IPV4_BITS 32
#define BLANKS " \t\r\n"

socklen_t udp_address_to_socket(const struct udp_address *address, union socket_address *to)
{
    if (gid_is_ipv4(&address->ip)) {
        to->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&to->ipv4.sin_addr, address->ip.raw + GID_IPV4_OFFSET, sizeof(to->ipv4.sin_addr));
        return sizeof(to->ipv4);
    }
    to->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                     .sin6_port = htons(address->port),
                                     .sin6_scope_id = address->scope};
    memcpy(&to->ipv6.sin6_addr, &address->ip, sizeof(address->ip));
    return sizeof(to->ipv6);
}

struct udp_address udp_address_from_socket(const struct sockaddr *from)
{
    struct udp_address address = {0};

    if (from && from->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)from;

        address.ip = gid_from_ipv4(ipv4->sin_addr.s_addr);
        address.port = ntohs(ipv4->sin_port);
    } else if (from && from->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)from;

        memcpy(&address.ip, &ipv6->sin6_addr, sizeof(address.ip));
        address.scope = ipv6->sin6_scope_id;
        address.port = ntohs(ipv6->sin6_port);
    }
    return address;
}

struct ip_text ip_format(const union ibv_gid *ip)
{
    struct ip_text result;

    if (gid_is_ipv4(ip))
        inet_ntop(AF_INET, ip->raw + GID_IPV4_OFFSET, result.text, sizeof(result.text));
    else
        inet_ntop(AF_INET6, ip->raw, result.text, sizeof(result.text));
    return result;
}

uint32_t ip_parse(const char *text, union ibv_gid *ip)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, ip->raw) == 1 ? IPV6_BITS : 0;
    *ip = gid_from_ipv4(ipv4.s_addr);
    return IPV4_BITS;
}

/* Splits HOST:PORT or [HOST]:PORT in place. Returns the port's text, or NULL if there is none. */
static char *cut_off_port(char **host)
{
    char *end = strstr(*host, "]:");

    if (**host != '[') {
        end = strchr(*host, ':');
        if (!end || end != strrchr(*host, ':'))
            return NULL;
        *end = '\0';
        return end + 1;
    }
    if (end || (*host)[strlen(*host) - 1] == ']') {
        *(end ? end : strrchr(*host, ']')) = '\0';
        ++*host;
    }
    return end ? end + 2 : NULL;
}

static int parse_address(const char *text, uint64_t port, const char *examples,
                         struct udp_address *address, struct reason *reason)
{
    char copy[LONGEST_TEXT + 1], *rest = copy;
    bool fits = snprintf(copy, sizeof(copy), "%s", text) <= LONGEST_TEXT;
    const char *port_text = cut_off_port(&rest);
    const char *host = strsep(&rest, "%");

    *address = (struct udp_address){0};
    if (!fits || !ip_parse(host, &address->ip) || (!port && !port_text))
        return reason_set(reason, -EINVAL, "give an IP address of this host, %s", examples);
    if (port_text && units_parse_count(port_text, 1, UINT16_MAX, &port))
        return reason_set(reason, -EINVAL, "give a port from 1 to %d", UINT16_MAX);
    if (rest && !(address->scope = if_nametoindex(rest)))
        return reason_set(reason, -EINVAL, "give the name of an interface after the %%");
    address->port = port;
    return 0;
}

int udp_address_parse(const char *text, struct udp_address *address, struct reason *reason)
{
    if (parse_address(text, NETWORK_DEFAULT_PORT,
                      "such as 192.0.2.1, 192.0.2.1:4791, 2001:db8::1 or [2001:db8::1]:4791",
                      address, reason))
        return -EINVAL;
    if (!gid_is_unicast(&address->ip))
        return reason_set(reason, -EINVAL,
                          "give one address of this host, since peers know the device by it");
    return 0;
}

int listening_address_parse(const char *text, struct udp_address *address, struct reason *reason)
{
    return parse_address(text, 0, "and a port, such as 127.0.0.1:9880, 0.0.0.0:9880 or [::1]:9880",
                         address, reason);
}

bool subnet_parse(const char *given, struct subnet *subnet)
{
    char copy[LONGEST_TEXT + 1], *text = copy;

    if (snprintf(copy, sizeof(copy), "%s", given) > LONGEST_TEXT)
        return false;

    uint32_t length_bits = ip_parse(strsep(&text, "/"), &subnet->ip);
    uint64_t prefix_bits = length_bits;

    if (!length_bits || (text && units_parse_count(text, 0, length_bits, &prefix_bits)))
        return false;
    subnet->prefix_bits = IPV6_BITS - length_bits + prefix_bits;
    return true;
}

int peer_list_add(struct peer_list *list, const char *text, struct reason *reason)
{
    uint32_t count_before = list->count;

    while (*(text += strspn(text, "," BLANKS))) {
        size_t length = strcspn(text, "," BLANKS);
        char item[LONGEST_TEXT + 1];

        if (list->count == LIMIT_PEER_SUBNETS)
            return reason_set(reason, -EINVAL, "give at most %d addresses and subnets",
                              LIMIT_PEER_SUBNETS);
        snprintf(item, sizeof(item), "%.*s", (int)length, text);
        if (!subnet_parse(item, &list->subnets[list->count++]))
            return reason_set(reason, -EINVAL,
                              "'%.*s' is not an address or a subnet, such as 192.0.2.0/24",
                              (int)min_u64(length, LONGEST_TEXT), text);
        text += length;
    }
    /* An empty list allows every peer, which must not result from an unset shell variable. */
    if (list->count == count_before)
        return reason_set(reason, -EINVAL, "give addresses or subnets, such as 192.0.2.0/24");
    return 0;
}

bool subnet_find_broadcast(const struct subnet *subnet, union ibv_gid *broadcast)
{
    in_addr_t address;

    if (!gid_is_ipv4(&subnet->ip) || subnet_prefix_length(subnet) > 30)
        return false;
    memcpy(&address, subnet->ip.raw + GID_IPV4_OFFSET, sizeof(address));
    *broadcast = gid_from_ipv4(address | htonl(UINT32_MAX >> subnet_prefix_length(subnet)));
    return true;
}

struct subnet_text subnet_format(const struct subnet *subnet)
{
    struct subnet_text result;

    snprintf(result.text, sizeof(result.text), "%s/%u", ip_format(&subnet->ip).text,
             subnet_prefix_length(subnet));
    return result;
}

bool subnet_contains(const struct subnet *subnet, const union ibv_gid *ip)
{
    uint32_t whole = subnet->prefix_bits / 8, rest = subnet->prefix_bits % 8;

    return gid_is_ipv4(ip) == gid_is_ipv4(&subnet->ip) && memcmp(ip, &subnet->ip, whole) == 0 &&
           (!rest || !((ip->raw[whole] ^ subnet->ip.raw[whole]) >> (8 - rest)));
}

bool peer_list_allows(const struct peer_list *list, const union ibv_gid *ip)
{
    for (uint32_t i = 0; i < list->count; i++) {
        if (subnet_contains(&list->subnets[i], ip))
            return true;
    }
    return list->count == 0;
}
