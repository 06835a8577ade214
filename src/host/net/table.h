/*
 * One host's forwarding table: the rules of each network that has an endpoint on the host, and the
 * location of every address in those networks. This is the lower of NVP's two layers; see flows.h.
 * A new intent replaces the whole table. Nothing in a table changes once it is built, except for
 * the active gateway of a location with a standby, which changes under the overlay's locks.
 */
#pragma once

#include "host/net/nat.h"

/* How fit a gateway is to relay for a location, from worst to best. */
enum gateway_state {
    GATEWAY_DOWN,
    GATEWAY_UNREADY,    /* Its daemon answers, but its machine lacks an exposed address. */
    GATEWAY_RECOVERING, /* It has only just come back. */
    GATEWAY_UP,
};

/*
 * Where an address of a network is. Each struct in a sorted array below starts with its sort key,
 * which the comparison functions rely on.
 */
struct net_location {
    union ibv_gid address, host;
    bool is_here; /* The endpoint, or a physical peer's active gateway, is on this host. */
    bool is_physical, is_exposed;
    bool host_is_daemon;
    bool is_routed; /* A daemon routes for the address: an account's endpoint, or an uplink. */
    char account[LIMIT_NAME_SIZE]; /* Empty for an endpoint on another host. */
    bool has_standby;
    union ibv_gid gateways[2]; /* With a standby: the gateway and the standby. `host` is either. */
    enum gateway_state gateway_states[2];
    uint64_t sender_key; /* The same for all endpoints of an account, on any host. */
};

/*
 * Whether `host` is the location's host or either of its gateways. Unicast is accepted from and
 * relayed by both gateways, so it flows even while hosts disagree about which gateway is active.
 */
static inline bool net_is_reached_through(const struct net_location *location,
                                          const union ibv_gid *host)
{
    return location->has_standby ? gid_equals(&location->gateways[0], host) ||
                                       gid_equals(&location->gateways[1], host)
                                 : gid_equals(&location->host, host);
}

/* A multicast group that has a physical member, whose gateway or standby is this host. */
struct gateway_group {
    union ibv_gid address;
    const struct net_location *member;
};

struct redundant_location {
    uint32_t network; /* Zero for an uplink. */
    struct net_location *location;
};

/* Whether the address is an endpoint on this host, which is reached without sending packets. */
static inline bool net_is_local(const struct net_location *location)
{
    return location->is_here && !location->is_physical;
}

/* A network that has an endpoint or a gateway on this host, or that routers join to this host. */
struct carried_network {
    uint32_t id;
    struct flows flows;
    uint32_t location_count, host_count;
    struct net_location *locations; /* By address. */
    union ibv_gid *hosts;           /* The other hosts that carry the network. */
    bool has_gateway_here;          /* As the gateway or as the standby. */
    bool uses_service_nodes;
    uint32_t plain_host_count, group_count;
    union ibv_gid *plain_hosts;   /* Those of `hosts` that are not daemons. */
    struct gateway_group *groups; /* By address, with an element for each member. */
    struct net_ports ports;
};

struct carried_router {
    struct net_router logical;
    /* If the router has an uplink, the location of every address that is routed to the uplink. */
    struct net_location uplink;
};

/* Whether `host` is the gateway or the standby of the router's uplink. */
static inline bool net_serves_uplink(const struct carried_router *router, const union ibv_gid *host)
{
    return router->logical.has_uplink && net_is_reached_through(&router->uplink, host);
}

struct local_endpoint {
    char name[LIMIT_NAME_SIZE];
    uint32_t network;
    union ibv_gid address;
};

/* A host to which this host has a tunnel. A gateway has a tunnel to itself. */
struct net_peer {
    union ibv_gid address;
    bool is_daemon;   /* Its packets must be authenticated. */
    bool uses_kernel; /* The peer is another daemon, and both hosts use the kernel's datapath. */
    char name[LIMIT_NAME_SIZE];
};

struct net_table {
    bool has_host; /* The intent lists this host. */
    char host_name[LIMIT_NAME_SIZE];
    union ibv_gid host;
    bool uses_kernel; /* The intent lists this host for the kernel's datapath. */
    uint16_t vxlan_port, kernel_port;
    uint32_t network_count, endpoint_count, account_count;
    uint32_t peer_count, daemon_count; /* The daemons are among the peers. */
    struct net_peer *peers;            /* By address. */
    struct carried_network *networks;  /* By id. */
    struct local_endpoint *endpoints;  /* By name. */
    struct net_account *accounts;      /* By name. */
    uint32_t router_count;
    struct carried_router *routers;
    bool serves_uplink; /* This host is the gateway or the standby of a router's uplink. */
    /* If so, what NAT keeps tenants away from. */
    struct nat_ports closed_ports;
    uint32_t closed_host_count;
    union ibv_gid *closed_hosts;
    bool is_service_node;
    uint32_t service_node_count; /* Zero unless a network of the table uses service nodes. */
    union ibv_gid service_nodes[INTENT_MAX_SERVICE_NODES];
    uint32_t redundant_count, watched_count;
    struct redundant_location *redundant; /* The locations that have a standby. */
    union ibv_gid *watched; /* The daemons whose health this host must know, by address. */
};

/*
 * Builds the table of the host with the first of `addresses` that the intent lists. If none is
 * listed, the table has no networks. Returns NULL if memory is short.
 */
struct net_table *net_table_build(const struct intent *intent, const union ibv_gid *addresses,
                                  size_t count);
void net_table_free(struct net_table *table);

/* Each lookup accepts NULL as its first argument, and returns NULL if nothing matches. */
const struct carried_network *net_find_network(const struct net_table *table, uint32_t id);
const struct net_location *net_locate(const struct carried_network *network, const void *address);
const struct local_endpoint *net_find_endpoint(const struct net_table *table, const char *name);
const struct gateway_group *net_find_gateway_group(const struct carried_network *network,
                                                   const union ibv_gid *address);
/* Finds a router by its name, if this host is the gateway or the standby of the router's uplink. */
const struct carried_router *net_find_uplink(const struct net_table *table, const char *name);
const struct net_peer *net_find_peer(const struct net_table *table, const union ibv_gid *host);
const struct net_account *net_find_account(const struct net_table *table, const char *name);

/* Whether `host` is another host that carries the network. `network` may be NULL. */
bool net_is_carried_by(const struct carried_network *network, const union ibv_gid *host);

bool net_is_service_node(const struct net_table *table, const union ibv_gid *host);
bool net_is_watched(const struct net_table *table, const union ibv_gid *host);
