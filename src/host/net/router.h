/*
 * A compiled logical router: its routes, its rules and its uplink. A router refers to networks by
 * id and to other routers by address, so the intent and every host's table hold the same struct.
 * These are pure functions.
 */
#pragma once

#include "abi/limits.h"
#include "host/net/flows.h"
#include "params/network.h"

/* The most routers that a packet crosses. An intent with a longer path is refused. */
#define NET_MAX_HOPS 16
#define NET_NO_ROUTE UINT32_MAX
#define NET_ADDRESS_BITS 128
#define NET_IPV4_PREFIX_BITS 96 /* The length of the prefix of all IPv4-mapped addresses. */

enum net_route_kind {
    NET_ROUTE_CONNECTED, /* To the subnet of one of the router's own ports. */
    NET_ROUTE_STATIC,    /* To another router's port. */
    NET_ROUTE_UPLINK,    /* The default route of a router that has an uplink. */
};

struct net_route {
    struct subnet to;
    enum net_route_kind kind;
    uint32_t network;  /* The id of the network that the route leads into, or zero for an uplink. */
    union ibv_gid via; /* The own port of a connected route, or the next hop of a static route. */
    uint32_t index;    /* The route's place in the document's "ports" or "routes". */
};

/* The addresses from `first` up to the next range, which all have the same longest match. */
struct net_range {
    union ibv_gid first;
    uint32_t route; /* An index into the router's routes, or NET_NO_ROUTE. */
};

/* How an uplink joins the physical network of its gateway. */
struct net_nat {
    struct subnet address; /* The source of translated packets, with the length of its prefix. */
    bool has_via;
    union ibv_gid via; /* The physical router, for destinations outside that prefix. */
};

struct net_router {
    char name[LIMIT_NAME_SIZE];
    struct flows flows;
    uint32_t route_count, range_count;
    struct net_route *routes; /* By address, and then by the length of the prefix. */
    struct net_range *ranges; /* By address. The ranges cover every address. */
    bool has_uplink;
    struct net_nat nat;
};

struct net_port {
    union ibv_gid address;
    uint32_t router; /* An index into the routers of the same intent or table. */
};

/* The router ports of one network. The network has a subnet only if it has a port. */
struct net_ports {
    struct subnet subnet;
    uint32_t count;
    struct net_port *ports; /* By address. */
};

/* Sorts the routes, whose prefixes must differ, and fills in the ranges. Returns 0 or -ENOMEM. */
int net_router_index(struct net_router *router);

/* Returns false if memory is short. Call net_router_free() in either case. */
bool net_router_copy(struct net_router *copy, const struct net_router *router);
void net_router_free(struct net_router *router);

/* Returns the range that has the address. */
const struct net_range *net_router_find_range(const struct net_router *router,
                                              const union ibv_gid *address);

/* Returns the route with the longest prefix that has the address, or NULL. */
const struct net_route *net_router_lookup(const struct net_router *router,
                                          const union ibv_gid *address);

/*
 * Ranks the routes of different routers for one address, from 1 up. A longer prefix is better, and
 * for equal prefixes a connected route is better.
 */
static inline uint32_t net_route_rank(const struct net_route *route)
{
    return 1 + 2 * route->to.prefix_bits + (route->kind == NET_ROUTE_CONNECTED);
}

/* Returns NULL if no port has the address. */
const struct net_port *net_find_port(const struct net_ports *ports, const union ibv_gid *address);

/* Returns the subnet's lowest address. */
union ibv_gid net_subnet_first(const struct subnet *subnet);

/* Whether the address is in the subnet, and is not an IPv4 subnet's own or broadcast address. */
bool net_subnet_has_host(const struct subnet *subnet, const union ibv_gid *address);

/* Formats the subnet's lowest address, and the length of its prefix. */
struct subnet_text net_subnet_format(const struct subnet *subnet);

/*
 * Whether a router may forward to the address: a unicast address that is not loopback or
 * link-local.
 */
bool net_is_routable(const union ibv_gid *address);
