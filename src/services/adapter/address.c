#include "services/adapter/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>

#include "base/units.h"

static int find_host(const char *host, union ip_address *ip, struct reason *reason)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_DGRAM}, *found;
    int failure = getaddrinfo(host, NULL, &wanted, &found);

    if (failure)
        return reason_set(reason, -EINVAL, "cannot find the host '%.100s': %s", host,
                          gai_strerror(failure));

    /* As with GIDs, IPv4 is preferred. */
    const struct addrinfo *best = found;
    while (best->ai_family != AF_INET && best->ai_next)
        best = best->ai_next;
    best = best->ai_family == AF_INET ? best : found;
    memcpy(ip, best->ai_addr, min_u64(best->ai_addrlen, sizeof(*ip)));
    freeaddrinfo(found);
    return 0;
}

int address_parse(const char *text, struct address *address, struct reason *reason)
{
    bool is_bracketed = *text == '[', is_bare_ipv6 = strchr(text, ':') != strrchr(text, ':');
    size_t length = strcspn(text + is_bracketed, is_bracketed ? "]" : is_bare_ipv6 ? "" : ":");
    const char *rest = text + is_bracketed + length;
    char host[NI_MAXHOST];
    uint64_t port = 0;

    if (!*text || length >= sizeof(host) || (is_bracketed && *rest++ != ']') ||
        (*rest && (*rest != ':' || units_parse_count(rest + 1, 0, UINT16_MAX, &port))))
        return reason_set(reason, -EINVAL,
                          "'%.100s' is not HOST:PORT or [IPV6]:PORT, with a port up to 65535",
                          text);
    snprintf(host, sizeof(host), "%.*s", (int)length, text + is_bracketed);
    *address = (struct address){.ip.any.sa_family = AF_INET, .has_host = length, .has_port = *rest};

    int error = length ? find_host(host, &address->ip, reason) : 0;
    address->ip.ipv4.sin_port = htons(port); /* IPv6 has its port in the same place. */
    return error;
}

union ibv_gid address_to_gid(const union ip_address *ip)
{
    union ibv_gid gid = {0};

    if (ip->any.sa_family == AF_INET6) {
        memcpy(gid.raw, &ip->ipv6.sin6_addr, sizeof(gid));
    } else if (ip->any.sa_family == AF_INET) {
        gid.raw[10] = gid.raw[11] = 0xff;
        memcpy(gid.raw + 12, &ip->ipv4.sin_addr, sizeof(ip->ipv4.sin_addr));
    }
    return gid;
}
