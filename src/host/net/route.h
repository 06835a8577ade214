/*
 * Finds the path of a unicast packet through a host's table, within a network or across logical
 * routers. RoCE, IP traffic and `net trace` all use these lookups. They are pure functions that
 * never allocate, so any thread may call them, and a path is valid as long as its table.
 *
 * The sending host does all of the routing, and the packet carries the VNI of the destination's
 * network, as in asymmetric IRB (RFC 9135). The receiver identifies the source by the route back
 * to the source address, so a path exists only if that route leads to the sender.
 */
#pragma once

#include "host/net/table.h"

enum net_path_end {
    NET_PATH_NONE, /* There is no path, and `fault` says why. */
    NET_PATH_TO_ENDPOINT,
    NET_PATH_TO_PORT,   /* The destination is a port of the path's last router. */
    NET_PATH_TO_UPLINK, /* The packet leaves through the uplink of the path's last router. */
};

enum net_path_fault {
    NET_FAULT_NO_SOURCE,
    NET_FAULT_NO_ENDPOINT, /* `destination_network` has no such address. */
    NET_FAULT_NO_ROUTE,    /* The last router has no route. */
    NET_FAULT_NOT_ROUTED,  /* One end is a plain VXLAN peer or a physical peer. */
    NET_FAULT_NO_WAY_BACK,
};

struct net_path {
    enum net_path_end end;
    enum net_path_fault fault;
    /* A location may be an uplink's, whose network is NULL. A router's port has no location. */
    const struct net_location *source, *destination;
    const struct carried_network *source_network, *destination_network;
    /* The destination's network, or the source's network on the way to an uplink. */
    uint32_t vni;
    /* The routers that the packet crosses, each of which decrements the hop limit. */
    uint32_t hop_count;
    const struct carried_router *routers[NET_MAX_HOPS];
};

/* Each lookup accepts a NULL table, fills in `path`, and returns whether there is a path. */

/* Finds the path of a packet that the endpoint `from` of a network sends. */
bool net_path_from_endpoint(const struct net_table *table, uint32_t network,
                            const union ibv_gid *from, const union ibv_gid *to,
                            struct net_path *path);

/* Finds the path of a packet that enters through a router's uplink, from an outside address. */
bool net_path_from_uplink(const struct net_table *table, const struct carried_router *router,
                          const union ibv_gid *from, const union ibv_gid *to,
                          struct net_path *path);

/*
 * Finds the path that a packet with that VNI has taken, which is the path that its sender found.
 * The caller checks that the packet came from the host of the path's source. If there is no path,
 * as for a multicast destination, `source` is still set if the VNI's network has that address.
 */
bool net_path_received(const struct net_table *table, uint32_t vni, const union ibv_gid *from,
                       const union ibv_gid *to, struct net_path *path);

/* The rules on a path are the source network's, each router's, and the destination network's. */
#define NET_MAX_STAGES (NET_MAX_HOPS + 2)

/* Lists the rules on a path in that order, and returns their number. */
uint32_t net_path_stages(const struct net_path *path, const struct flows *stages[NET_MAX_STAGES]);

/* Returns the set of operations that all of those rules allow, which is empty without a path. */
uint32_t net_path_allowed(const struct net_path *path, const struct net_query *query);

/* Returns the number of rules that net_path_allowed() may evaluate. */
uint32_t net_path_rule_count(const struct net_path *path);

/* How an endpoint's IP interface is configured. */
struct net_interface {
    struct subnet address; /* The endpoint's address, with the length of its prefix. */
    bool has_router;
    /* The default router. Hosts forward by IP address, so any port of the network serves. */
    union ibv_gid router;
};

/*
 * In a network without a router, the prefix is the longest that covers all of the network's
 * addresses, but at most /24 or /64.
 */
struct net_interface net_interface_of(const struct carried_network *network,
                                      const union ibv_gid *address);
