#include "host/net/router.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "params/network.h"

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(union ibv_gid));
}

static int compare_routes(const void *a, const void *b)
{
    const struct subnet *left = &((const struct net_route *)a)->to,
                        *right = &((const struct net_route *)b)->to;
    int order = compare_addresses(&left->ip, &right->ip);

    return order ? order : (int)left->prefix_bits - (int)right->prefix_bits;
}

static union ibv_gid with_host_bits(const struct subnet *subnet, bool value)
{
    union ibv_gid address = subnet->ip;

    for (uint32_t bit = subnet->prefix_bits; bit < NET_ADDRESS_BITS; bit++) {
        uint8_t mask = 0x80 >> bit % 8;

        address.raw[bit / 8] = (address.raw[bit / 8] & ~mask) | (value ? mask : 0);
    }
    return address;
}

union ibv_gid net_subnet_first(const struct subnet *subnet)
{
    return with_host_bits(subnet, false);
}

bool net_subnet_has_host(const struct subnet *subnet, const union ibv_gid *address)
{
    union ibv_gid first = with_host_bits(subnet, false), last = with_host_bits(subnet, true);
    /* Both addresses of a /31 are hosts (RFC 3021). */
    bool has_broadcast = gid_is_ipv4(address) && subnet->prefix_bits < NET_ADDRESS_BITS - 1;

    return subnet_contains(subnet, address) &&
           !(has_broadcast && (gid_equals(address, &first) || gid_equals(address, &last)));
}

struct subnet_text net_subnet_format(const struct subnet *subnet)
{
    return subnet_format(&(struct subnet){net_subnet_first(subnet), subnet->prefix_bits});
}

/* Returns false if the address was the highest. */
static bool increment(union ibv_gid *address)
{
    for (size_t i = sizeof(address->raw); i--;) {
        if (++address->raw[i])
            return true;
    }
    return false;
}

static void start_range(struct net_router *router, const union ibv_gid *first, uint32_t route)
{
    router->range_count -= gid_equals(&router->ranges[router->range_count - 1].first, first);
    router->ranges[router->range_count++] = (struct net_range){*first, route};
}

/* Prefixes are nested or disjoint, so one pass in their order needs only a stack of open routes. */
int net_router_index(struct net_router *router)
{
    uint32_t open[NET_ADDRESS_BITS + 2] = {NET_NO_ROUTE}, depth = 0;

    qsort(router->routes, router->route_count, sizeof(*router->routes), compare_routes);
    if (!(router->ranges = calloc(2 * router->route_count + 1, sizeof(*router->ranges))))
        return -ENOMEM;
    router->ranges[0].route = NET_NO_ROUTE;
    router->range_count = 1;
    for (uint32_t i = 0; i <= router->route_count; i++) {
        const struct net_route *next = i < router->route_count ? &router->routes[i] : NULL;

        while (depth) {
            union ibv_gid end = with_host_bits(&router->routes[open[depth]].to, true);

            if (next && compare_addresses(&next->to.ip, &end) <= 0)
                break;
            depth--;
            if (increment(&end))
                start_range(router, &end, open[depth]);
        }
        if (next)
            start_range(router, &next->to.ip, open[++depth] = i);
    }
    return 0;
}

static void *duplicate(const void *elements, size_t count, size_t size)
{
    void *copy = calloc(count + 1, size);

    return copy ? memcpy(copy, elements, count * size) : NULL;
}

bool net_router_copy(struct net_router *copy, const struct net_router *router)
{
    const struct flows *flows = &router->flows;

    *copy = *router;
    copy->flows.rules = duplicate(flows->rules, flows->rule_count, sizeof(*flows->rules));
    copy->routes = duplicate(router->routes, router->route_count, sizeof(*router->routes));
    copy->ranges = duplicate(router->ranges, router->range_count, sizeof(*router->ranges));
    return copy->flows.rules && copy->routes && copy->ranges;
}

void net_router_free(struct net_router *router)
{
    free(router->flows.rules);
    free(router->routes);
    free(router->ranges);
}

const struct net_range *net_router_find_range(const struct net_router *router,
                                              const union ibv_gid *address)
{
    uint32_t low = 0, high = router->range_count;

    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;

        *(compare_addresses(&router->ranges[middle].first, address) <= 0 ? &low : &high) = middle;
    }
    return &router->ranges[low];
}

const struct net_route *net_router_lookup(const struct net_router *router,
                                          const union ibv_gid *address)
{
    uint32_t index = net_router_find_range(router, address)->route;

    /* A short IPv6 prefix spans the IPv4-mapped addresses, but does not contain them. */
    return index != NET_NO_ROUTE && subnet_contains(&router->routes[index].to, address)
               ? &router->routes[index]
               : NULL;
}

const struct net_port *net_find_port(const struct net_ports *ports, const union ibv_gid *address)
{
    return ports->count ? bsearch(address, ports->ports, ports->count, sizeof(*ports->ports),
                                  compare_addresses)
                        : NULL;
}

bool net_is_routable(const union ibv_gid *address)
{
    const uint8_t *ipv4 = address->raw + GID_IPV4_OFFSET;
    struct in6_addr ipv6;

    if (!gid_is_unicast(address))
        return false;
    if (gid_is_ipv4(address))
        return ipv4[0] != IN_LOOPBACKNET && !(ipv4[0] == 169 && ipv4[1] == 254);
    memcpy(&ipv6, address, sizeof(ipv6));
    return !IN6_IS_ADDR_LOOPBACK(&ipv6) && !IN6_IS_ADDR_LINKLOCAL(&ipv6);
}
