#include "host/net/route_check.h"

#include <stdio.h>

#include "params/network.h"

/* A field within a router, with the parents that an error message needs. */
struct place {
    struct json_field router, list, item, member;
};

/* Returns the field that gives a route. For a connected route, that is the port's address. */
static const struct json_field *place_of(struct place *place, const struct json_field *routers,
                                         uint32_t router, enum net_route_kind kind, uint32_t index)
{
    static const char *const keys[] = {[NET_ROUTE_CONNECTED] = "ports",
                                       [NET_ROUTE_STATIC] = "routes",
                                       [NET_ROUTE_UPLINK] = "uplink"};

    place->router = field_element(routers, router);
    place->list = field_member(&place->router, keys[kind]);
    place->item = field_element(&place->list, index);
    place->member = field_member(&place->item, "address");
    return kind == NET_ROUTE_UPLINK   ? &place->list
           : kind == NET_ROUTE_STATIC ? &place->item
                                      : &place->member;
}

static const struct json_field *place_of_port(struct place *place, const struct intent *intent,
                                              const struct json_field *routers,
                                              const struct intent_network *network,
                                              const struct net_port *port)
{
    uint32_t index = 0;

    while (intent->routers[port->router].ports[index].network != network)
        index++;
    return place_of(place, routers, port->router, NET_ROUTE_CONNECTED, index);
}

/* A peer without an account is never routed, so its address may lie outside the subnet. */
static int check_network(const struct intent *intent, const struct json_field *routers,
                         const struct intent_network *network)
{
    const struct net_ports *ports = &network->ports;
    struct place place;

    for (uint32_t i = 1; i < ports->count; i++) {
        if (gid_equals(&ports->ports[i].address, &ports->ports[i - 1].address))
            return REFUSE(place_of_port(&place, intent, routers, network, &ports->ports[i]),
                          "'%s' has that already",
                          intent->routers[ports->ports[i - 1].router].logical.name);
    }
    for (uint32_t i = 0; ports->count && i < network->endpoint_count; i++) {
        const struct intent_endpoint *endpoint = &network->endpoints[i];
        const struct net_port *port = net_find_port(ports, &endpoint->address);

        if (port)
            return REFUSE(place_of_port(&place, intent, routers, network, port),
                          "'%s' has that already", endpoint->name);
        if (gid_is_ipv4(&endpoint->address) != gid_is_ipv4(&ports->subnet.ip) ||
            (endpoint->account && !net_subnet_has_host(&ports->subnet, &endpoint->address)))
            return REFUSE(place_of_port(&place, intent, routers, network, ports->ports),
                          "endpoint '%s' has %s, which is not a host's address in %s",
                          endpoint->name, ip_format(&endpoint->address).text,
                          net_subnet_format(&ports->subnet).text);
    }
    return 0;
}

int route_check_ports(const struct intent *intent, const struct json_field *routers)
{
    for (uint32_t i = 0; i < intent->network_count; i++) {
        if (check_network(intent, routers, &intent->networks[i]))
            return -EINVAL;
    }
    return 0;
}

/* The static routes that some addresses have followed so far. */
struct walk {
    const struct intent *intent;
    const struct json_field *field;
    uint32_t routers[NET_MAX_HOPS];
    const struct net_route *routes[NET_MAX_HOPS];
};

/* The addresses from `first` up to `end`, or up to the highest address if `end` is NULL. */
struct span {
    const union ibv_gid *first, *end;
};

static bool precedes(const union ibv_gid *a, const union ibv_gid *b)
{
    return !b || memcmp(a, b, sizeof(*a)) < 0;
}

/* Refuses the route at `last`, which leads back to the router at `start` or makes a long path. */
static int refuse_path(const struct walk *walk, uint32_t start, uint32_t last)
{
    const struct intent_router *all = walk->intent->routers;
    const struct subnet *longest = &walk->routes[last]->to;
    struct place place;
    const struct json_field *field = place_of(&place, walk->field, walk->routers[last],
                                              NET_ROUTE_STATIC, walk->routes[last]->index);
    char names[(NET_MAX_HOPS + 1) * (LIMIT_NAME_SIZE + 4)], *end = names;

    if (start > last)
        return REFUSE(field, "packets for %s from '%s' would cross more than %d routers",
                      net_subnet_format(longest).text, all[walk->routers[0]].logical.name,
                      NET_MAX_HOPS);
    for (uint32_t i = start; i <= last; i++) {
        end += sprintf(end, "%s -> ", all[walk->routers[i]].logical.name);
        if (walk->routes[i]->to.prefix_bits > longest->prefix_bits)
            longest = &walk->routes[i]->to;
    }
    return REFUSE(field, "it closes a route loop for addresses in %s: %s%s",
                  net_subnet_format(longest).text, names, all[walk->routers[start]].logical.name);
}

/*
 * Follows every static route that the router at `depth` has for a span of addresses. The span
 * shrinks to each route's range, so the walk meets exactly the paths that some packet takes.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most NET_MAX_HOPS. */
static int follow(struct walk *walk, uint32_t depth, struct span span)
{
    const struct intent_router *router = &walk->intent->routers[walk->routers[depth]];
    const struct net_router *logical = &router->logical;
    const struct net_range *last = &logical->ranges[logical->range_count - 1];

    for (const struct net_range *range = net_router_find_range(logical, span.first);
         range <= last && precedes(&range->first, span.end); range++) {
        if (range->route == NET_NO_ROUTE)
            continue;

        const struct net_route *route = walk->routes[depth] = &logical->routes[range->route];
        if (route->kind != NET_ROUTE_STATIC ||
            gid_is_ipv4(&route->via) != gid_is_ipv4(&walk->routes[0]->via))
            continue;

        uint32_t next = router->next_routers[route->index], start = 0;
        while (start <= depth && walk->routers[start] != next)
            start++;
        if (start <= depth || depth + 1 == NET_MAX_HOPS)
            return refuse_path(walk, start, depth);
        walk->routers[depth + 1] = next;

        struct span part = {precedes(span.first, &range->first) ? &range->first : span.first,
                            range < last && precedes(&range[1].first, span.end) ? &range[1].first
                                                                                : span.end};
        if (follow(walk, depth + 1, part))
            return -EINVAL;
    }
    return 0;
}

static bool has_routed_endpoint(const struct intent_network *network)
{
    for (uint32_t i = 0; i < network->endpoint_count; i++) {
        if (network->endpoints[i].account)
            return true;
    }
    return false;
}

/* An endpoint uses the router with the best route out of its network, so there must be no tie. */
static int check_first_hops(const struct intent *intent, const struct json_field *routers,
                            const struct intent_network *network, json_t *holders)
{
    struct place place;

    for (uint32_t i = 0; i < network->ports.count; i++) {
        uint32_t index = network->ports.ports[i].router;
        const struct net_router *router = &intent->routers[index].logical;

        for (const struct net_route *route = router->routes;
             route < router->routes + router->route_count; route++) {
            struct {
                union ibv_gid first;
                uint64_t rank;
            } key = {route->to.ip, net_route_rank(route)};

            if (route->network == network->id ||
                gid_is_ipv4(&route->to.ip) != gid_is_ipv4(&network->ports.subnet.ip))
                continue;

            const json_t *other = json_object_getn(holders, (const char *)&key, sizeof(key));
            if (other)
                return REFUSE(place_of(&place, routers, index, route->kind, route->index),
                              "router '%s' leads from '%s' to %s too, so the path is ambiguous",
                              json_string_value(other), network->name,
                              net_subnet_format(&route->to).text);
            if (json_object_setn_new_nocheck(holders, (const char *)&key, sizeof(key),
                                             json_string_nocheck(router->name)))
                return reason_set(routers->reason, -ENOMEM, "out of memory");
        }
    }
    return 0;
}

int route_check_paths(const struct intent *intent, const struct json_field *routers)
{
    static const union ibv_gid lowest;
    int error = 0;

    for (uint32_t i = 0; !error && i < intent->router_count; i++)
        error = follow(&(struct walk){intent, routers, .routers = {i}}, 0,
                       (struct span){&lowest, NULL});
    for (uint32_t i = 0; !error && i < intent->network_count; i++) {
        const struct intent_network *network = &intent->networks[i];

        if (network->ports.count < 2 || !has_routed_endpoint(network))
            continue;

        json_t *holders = json_object();
        error = check_first_hops(intent, routers, network, holders);
        json_decref(holders);
    }
    return error;
}
