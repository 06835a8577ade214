/*
 * One host's table, the lower layer: the flows of the networks that it carries, with each address's
 * location filled in. It never changes; a new one takes its place whole.
 */
#pragma once

#include "host/net/intent.h"

/* Each of these four begins with what it is found by. */
struct net_location {
    union ibv_gid address, host;
    bool is_here; /* Or, for a physical peer, its gateway is. */
    bool is_physical, is_exposed;
    bool host_is_daemon;
    char account[LIMIT_NAME_SIZE]; /* Empty if it is elsewhere. */
};

/* Whether it is a vport of this host's, which is reached with no packet. */
static inline bool net_is_local(const struct net_location *location)
{
    return location->is_here && !location->is_physical;
}

struct carried_network {
    uint32_t id;
    struct flows flows;
    uint32_t location_count, host_count;
    struct net_location *locations; /* By address. */
    union ibv_gid *hosts;           /* The others that carry it. */
    bool has_gateway_here;
};

struct local_endpoint {
    char name[LIMIT_NAME_SIZE];
    uint32_t network;
    union ibv_gid address;
};

/* A host that this one has a tunnel to. A gateway has one to itself. */
struct net_peer {
    union ibv_gid address;
    /* A gateway, or a host with an account's endpoint in any network. It must authenticate. */
    bool is_daemon;
    char name[LIMIT_NAME_SIZE];
};

struct net_table {
    bool has_host; /* The intent names this one. */
    char host_name[LIMIT_NAME_SIZE];
    union ibv_gid host;
    uint16_t vxlan_port;
    uint32_t network_count, endpoint_count, account_count;
    uint32_t peer_count, daemon_count; /* The daemons are among the peers. */
    struct net_peer *peers;            /* By address. */
    struct carried_network *networks;  /* By id. */
    struct local_endpoint *endpoints;  /* By name. */
    struct net_account *accounts;      /* The same. */
};

/* For the host that has the first of these addresses that any has. NULL without memory. */
struct net_table *net_table_build(const struct intent *intent, const union ibv_gid *addresses,
                                  size_t count);
void net_table_free(struct net_table *table);

/* Each takes NULL for its first argument, and returns NULL if there is none. */
const struct carried_network *net_find_network(const struct net_table *table, uint32_t id);
const struct net_location *net_locate(const struct carried_network *network, const void *address);
const struct local_endpoint *net_find_endpoint(const struct net_table *table, const char *name);
const struct net_account *net_find_account(const struct net_table *table, const char *name);

/* Whether another host has the network, which may be NULL. */
bool net_is_carried_by(const struct carried_network *network, const union ibv_gid *host);
