/*
 * Validates the intent, the JSON document that describes every host and virtual network, and
 * compiles it into structs. docs/services/virtual-networks.md describes the document. These
 * functions keep no state, so any thread may call them.
 */
#pragma once

#include <jansson.h>

#include "abi/terms.h"
#include "base/log.h"
#include "host/net/router.h"

#define INTENT_VERSION 1
#define INTENT_MAX_SERVICE_NODES 16

struct intent_host {
    const char *name;
    union ibv_gid address;
    /* The host has a role or an account's endpoint, so its packets must be authenticated. */
    bool is_daemon;
    bool uses_kernel; /* The intent lets the kernel's datapath carry the host's IP traffic. */
};

struct intent_endpoint {
    union ibv_gid address;
    const char *name;
    const char *account; /* NULL if no daemon serves the endpoint. */
    const struct intent_network *network;
    const struct intent_host *host;
    const struct intent_host *standby; /* Of a physical peer's gateway, or NULL. */
    const json_t *groups;              /* A physical peer's multicast addresses, or NULL. */
    bool is_physical;                  /* A physical RoCEv2 peer. `host` is then its gateway. */
    bool is_exposed;                   /* The network's physical peers may reach this endpoint. */
};

struct intent_network {
    const char *name, *owner;
    uint32_t id;
    /* Networks that can exchange packets form a group, and all point to the same one of them. */
    const struct intent_network *group;
    struct flows flows;
    bool uses_service_nodes; /* Service nodes replicate its broadcast and multicast. */
    uint32_t endpoint_count;
    struct intent_endpoint *endpoints;
    struct net_ports ports;
};

struct intent_port {
    struct intent_network *network;
    union ibv_gid address;
};

struct intent_router {
    struct net_router logical;
    const char *owner;
    const struct intent_network *group; /* Of its networks, or NULL if the router has no port. */
    const struct intent_host *gateway, *standby; /* Of its uplink, or NULL. */
    uint32_t port_count;
    struct intent_port *ports;
    uint32_t *next_routers; /* For each of its "routes", the index of the router at "via". */
};

struct net_account {
    char name[LIMIT_NAME_SIZE];
    bool is_confined;
    struct terms terms;
};

/* The strings point into `document`. Every array is in the document's order. */
struct intent {
    json_t *document;
    uint16_t vxlan_port, kernel_port;
    uint32_t host_count, network_count, endpoint_count, account_count;
    struct intent_host *hosts;
    struct intent_network *networks;
    struct intent_endpoint *endpoints;
    struct net_account *accounts;
    uint32_t router_count;
    struct intent_router *routers;
    uint32_t service_node_count;
    const struct intent_host *service_nodes[INTENT_MAX_SERVICE_NODES];
    json_t *host_indices, *endpoint_indices; /* These map a name to an index. */
};

/* Parses a user's JSON text. Returns NULL, with the line number and the cause, on an error. */
json_t *intent_load(const char *text, size_t size, struct reason *reason);

/*
 * Rewrites each ambiguous rate of a stored document, which intent_compile() would refuse, as the
 * value that the rate had when it was stored. Takes NULL and invalid documents too.
 */
void intent_respell_stored(json_t *document);

/* Returns the empty document, which a host runs until an intent is applied. */
json_t *intent_blank(void);

/*
 * Compiles a document, and keeps a reference to it. Returns 0, or a negative errno with the path of
 * the faulty field and the cause. Call intent_free() in either case.
 */
int intent_compile(json_t *document, struct intent *intent, struct reason *reason);
void intent_free(struct intent *intent);

/* Returns NULL if there is no such endpoint. */
const struct intent_endpoint *intent_find_endpoint(const struct intent *intent, const char *name);

/* Returns the named network's object, or NULL. The document need not be valid. */
json_t *intent_find_network(const json_t *document, const char *name);
