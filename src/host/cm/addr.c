#include "host/cm/addr.h"

#include <errno.h>
#include <string.h>

static struct cm_addr from_ipv4(in_addr_t ip, uint16_t port)
{
    return (struct cm_addr){
        .family = AF_INET, .port = port, .ip.s6_addr32 = {0, 0, htonl(0xffff), ip}};
}

int cm_addr_read(struct cm_addr *address, const struct sockaddr_in6 *given)
{
    struct sockaddr_in ipv4;

    memcpy(&ipv4, given, sizeof(ipv4));
    *address = (struct cm_addr){0};
    if (given->sin6_family == AF_INET)
        *address = from_ipv4(ipv4.sin_addr.s_addr, ntohs(ipv4.sin_port));
    else if (given->sin6_family == AF_INET6)
        *address = (struct cm_addr){.family = AF_INET6,
                                    .port = ntohs(given->sin6_port),
                                    .scope = given->sin6_scope_id,
                                    .ip = given->sin6_addr};
    return address->family == given->sin6_family ? 0 : -EAFNOSUPPORT;
}

void cm_addr_write(const struct cm_addr *address, struct sockaddr_in6 *shown)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET,
                               .sin_port = htons(address->port),
                               .sin_addr.s_addr = address->ip.s6_addr32[3]};

    *shown = (struct sockaddr_in6){0};
    if (address->family == AF_INET)
        memcpy(shown, &ipv4, sizeof(ipv4));
    else if (address->family == AF_INET6)
        *shown = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                       .sin6_port = htons(address->port),
                                       .sin6_addr = address->ip,
                                       .sin6_scope_id = address->scope};
}

struct cm_addr cm_addr_of_gid(const uint8_t gid[16], uint16_t port, uint32_t scope)
{
    struct cm_addr address = {.port = port, .scope = scope};

    memcpy(&address.ip, gid, sizeof(address.ip));
    address.family = IN6_IS_ADDR_V4MAPPED(&address.ip) ? AF_INET : AF_INET6;
    return address;
}

struct udp_address cm_addr_to_udp(const struct cm_addr *address)
{
    struct udp_address udp = {.port = address->port};

    memcpy(&udp.ip, &address->ip, sizeof(udp.ip));
    if (IN6_IS_ADDR_LINKLOCAL(&address->ip))
        udp.scope = address->scope;
    return udp;
}

struct cm_addr cm_addr_any(sa_family_t family)
{
    return family == AF_INET ? from_ipv4(INADDR_ANY, 0) : (struct cm_addr){.family = family};
}

struct cm_addr cm_addr_loopback(sa_family_t family, uint16_t port)
{
    return family == AF_INET
               ? from_ipv4(htonl(INADDR_LOOPBACK), port)
               : (struct cm_addr){.family = family, .port = port, .ip = in6addr_loopback};
}

bool cm_addr_is_any(const struct cm_addr *address)
{
    return address->family == AF_INET ? address->ip.s6_addr32[3] == INADDR_ANY
                                      : IN6_IS_ADDR_UNSPECIFIED(&address->ip);
}

bool cm_addr_is_loopback(const struct cm_addr *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip)
               ? address->ip.s6_addr[GID_IPV4_OFFSET] == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->ip);
}

bool cm_addr_is_multicast(const struct cm_addr *address)
{
    return address->family == AF_INET ? IN_MULTICAST(ntohl(address->ip.s6_addr32[3]))
                                      : IN6_IS_ADDR_MULTICAST(&address->ip);
}
