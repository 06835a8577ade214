#include "host/net/route.h"

#include "params/network.h"

#define IPV4_PREFIX_BITS (NET_IPV4_PREFIX_BITS + 24)
#define IPV6_PREFIX_BITS 64

static bool fail(struct net_path *path, enum net_path_fault fault)
{
    path->end = NET_PATH_NONE;
    path->fault = fault;
    return false;
}

/*
 * Returns the router with the best route out of the network, which is the router that ICMP
 * redirects would lead a host to. Without such a route, returns the first router, if there is any.
 */
static const struct carried_router *choose_router(const struct net_table *table,
                                                  const struct carried_network *network,
                                                  const union ibv_gid *to)
{
    const struct carried_router *best = NULL;
    uint32_t best_rank = 0;

    for (uint32_t i = 0; i < network->ports.count; i++) {
        const struct carried_router *router = &table->routers[network->ports.ports[i].router];
        const struct net_route *route = net_router_lookup(&router->logical, to);
        uint32_t rank = route && route->network != network->id ? net_route_rank(route) : 0;

        if (!best || rank > best_rank) {
            best = router;
            best_rank = rank;
        }
    }
    return best;
}

/* Ends a path at an endpoint or at a router's port of the network. */
static bool deliver(const struct net_table *table, const struct carried_network *network,
                    const union ibv_gid *to, struct net_path *path)
{
    path->destination_network = network;
    path->vni = network->id;
    if ((path->destination = net_locate(network, to))) {
        path->end = NET_PATH_TO_ENDPOINT;
        return true;
    }

    const struct net_port *port = net_find_port(&network->ports, to);
    if (!port)
        return fail(path, NET_FAULT_NO_ENDPOINT);

    const struct carried_router *router = &table->routers[port->router];
    if (!path->hop_count || path->routers[path->hop_count - 1] != router) {
        if (path->hop_count == NET_MAX_HOPS)
            return fail(path, NET_FAULT_NO_ROUTE);
        path->routers[path->hop_count++] = router;
    }
    path->end = NET_PATH_TO_PORT;
    return true;
}

/* Follows the routes from a router on. */
static bool forward(const struct net_table *table, const struct carried_router *router,
                    const union ibv_gid *to, struct net_path *path)
{
    while (path->hop_count < NET_MAX_HOPS) {
        const struct net_route *route = net_router_lookup(&router->logical, to);

        path->routers[path->hop_count++] = router;
        if (!route || !net_is_routable(to))
            break;
        if (route->kind == NET_ROUTE_UPLINK) {
            path->destination = &router->uplink;
            path->destination_network = NULL;
            path->end = NET_PATH_TO_UPLINK;
            return true;
        }

        const struct carried_network *network = net_find_network(table, route->network);
        if (route->kind == NET_ROUTE_CONNECTED)
            return deliver(table, network, to, path);
        router = &table->routers[net_find_port(&network->ports, &route->via)->router];
    }
    return fail(path, NET_FAULT_NO_ROUTE);
}

/* Continues a path from within a network, without regard to the way back. */
static bool leave_network(const struct net_table *table, const struct carried_network *network,
                          const union ibv_gid *to, struct net_path *path)
{
    if (deliver(table, network, to, path) || !network->ports.count ||
        subnet_contains(&network->ports.subnet, to))
        return path->end != NET_PATH_NONE;
    return forward(table, choose_router(table, network, to), to, path);
}

/* Checks that both ends of a routed path can route, and that the route back leads to the source. */
static bool check_both_ways(const struct net_table *table, const union ibv_gid *from,
                            struct net_path *path)
{
    struct net_path back = {0};

    if (!path->hop_count)
        return true;
    if (!path->source->is_routed || (path->destination && !path->destination->is_routed))
        return fail(path, NET_FAULT_NOT_ROUTED);
    if (path->end == NET_PATH_TO_ENDPOINT)
        leave_network(table, path->destination_network, from, &back);
    else
        forward(table, path->routers[path->hop_count - 1], from, &back);
    return back.destination == path->source || fail(path, NET_FAULT_NO_WAY_BACK);
}

bool net_path_from_endpoint(const struct net_table *table, uint32_t network,
                            const union ibv_gid *from, const union ibv_gid *to,
                            struct net_path *path)
{
    const struct carried_network *carried = net_find_network(table, network);

    *path = (struct net_path){.source = net_locate(carried, from), .source_network = carried};
    if (!path->source)
        return fail(path, NET_FAULT_NO_SOURCE);
    if (gid_is_ipv4(from) != gid_is_ipv4(to))
        return deliver(table, carried, to, path);
    return leave_network(table, carried, to, path) && check_both_ways(table, from, path);
}

bool net_path_from_uplink(const struct net_table *table, const struct carried_router *router,
                          const union ibv_gid *from, const union ibv_gid *to, struct net_path *path)
{
    *path = (struct net_path){0};
    if (!router || !router->logical.has_uplink || gid_is_ipv4(from) != gid_is_ipv4(to))
        return fail(path, NET_FAULT_NO_SOURCE);
    path->source = &router->uplink;
    if (!forward(table, router, to, path))
        return false;
    return path->end == NET_PATH_TO_ENDPOINT ? check_both_ways(table, from, path)
                                             : fail(path, NET_FAULT_NO_ROUTE);
}

bool net_path_received(const struct net_table *table, uint32_t vni, const union ibv_gid *from,
                       const union ibv_gid *to, struct net_path *path)
{
    const struct carried_network *network = net_find_network(table, vni);
    struct net_path back;

    if (net_locate(network, from)) {
        if (!net_path_from_endpoint(table, vni, from, to, path))
            return false;
    } else if (!net_path_from_endpoint(table, vni, to, from, &back) || !back.destination) {
        *path = (struct net_path){0};
        return fail(path, NET_FAULT_NO_SOURCE);
    } else if (back.end == NET_PATH_TO_UPLINK) {
        net_path_from_uplink(table, back.routers[back.hop_count - 1], from, to, path);
    } else {
        net_path_from_endpoint(table, back.destination_network->id, from, to, path);
    }
    if (path->end != NET_PATH_NONE && path->end != NET_PATH_TO_PORT && path->vni == vni)
        return true;
    path->destination = NULL;
    return fail(path, NET_FAULT_NO_ENDPOINT);
}

uint32_t net_path_stages(const struct net_path *path, const struct flows *stages[NET_MAX_STAGES])
{
    uint32_t count = 0;

    if (path->end == NET_PATH_NONE)
        return 0;
    if (path->source_network)
        stages[count++] = &path->source_network->flows;
    for (uint32_t i = 0; i < path->hop_count; i++)
        stages[count++] = &path->routers[i]->logical.flows;
    if (path->end == NET_PATH_TO_ENDPOINT && path->destination_network != path->source_network)
        stages[count++] = &path->destination_network->flows;
    return count;
}

uint32_t net_path_allowed(const struct net_path *path, const struct net_query *query)
{
    const struct flows *stages[NET_MAX_STAGES];
    uint32_t count = net_path_stages(path, stages), allowed = count ? NET_ALL_OPERATIONS : 0;

    for (uint32_t i = 0; allowed && i < count; i++)
        allowed &= flows_allowed(stages[i], query);
    return allowed;
}

uint32_t net_path_rule_count(const struct net_path *path)
{
    const struct flows *stages[NET_MAX_STAGES];
    uint32_t rules = 0;

    for (uint32_t i = net_path_stages(path, stages); i--;)
        rules += stages[i]->rule_count;
    return rules;
}

struct net_interface net_interface_of(const struct carried_network *network,
                                      const union ibv_gid *address)
{
    const struct net_ports *ports = &network->ports;
    struct subnet own = {*address, gid_is_ipv4(address) ? IPV4_PREFIX_BITS : IPV6_PREFIX_BITS};

    if (ports->count)
        return (struct net_interface){
            {*address, ports->subnet.prefix_bits}, true, ports->ports[0].address};
    /* The locations are sorted, so a prefix that covers the first and the last covers them all. */
    while (network->location_count &&
           !(subnet_contains(&own, &network->locations[0].address) &&
             subnet_contains(&own, &network->locations[network->location_count - 1].address)))
        own.prefix_bits--;
    return (struct net_interface){.address = own};
}
