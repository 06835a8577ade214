/* The intent: one JSON document for all hosts, checked whole and compiled. See
 * docs/services/virtual-networks.md. */
#pragma once

#include <jansson.h>

#include "abi/terms.h"
#include "base/log.h"
#include "host/net/flows.h"

#define INTENT_VERSION 1

struct intent_host {
    const char *name;
    union ibv_gid address;
};

struct intent_endpoint {
    union ibv_gid address;
    const char *name;
    const char *account; /* NULL: it is no program under a daemon. */
    const struct intent_network *network;
    const struct intent_host *host;
    bool is_physical; /* A RoCE peer outside, whose `host` is its gateway. */
    bool is_exposed;  /* To the network's physical peers. */
};

struct intent_network {
    const char *name, *owner;
    uint32_t id;
    struct flows flows;
    uint32_t endpoint_count;
    struct intent_endpoint *endpoints;
};

struct net_account {
    char name[LIMIT_NAME_SIZE];
    bool is_confined;
    struct terms terms;
};

/* Its texts are the document's. Everything is in the document's order. */
struct intent {
    json_t *document;
    uint16_t vxlan_port;
    uint32_t host_count, network_count, endpoint_count, account_count;
    struct intent_host *hosts;
    struct intent_network *networks;
    struct intent_endpoint *endpoints;
    struct net_account *accounts;
    json_t *host_indices, *endpoint_indices; /* By name. */
};

/* Parses a text as a user has saved it. NULL with the line and the cause. */
json_t *intent_load(const char *text, size_t size, struct reason *reason);

/*
 * Rewrites each ambiguous rate of a stored document, which intent_compile() would refuse, as the
 * value that the rate had when it was stored. Takes NULL and invalid documents too.
 */
void intent_respell_stored(json_t *document);

/* The document of a host that has been given none. */
json_t *intent_blank(void);

/*
 * A pure function of the document, to which it keeps a reference. Returns 0, or a negative errno
 * with the place and the cause. Call intent_free() either way.
 */
int intent_compile(json_t *document, struct intent *intent, struct reason *reason);
void intent_free(struct intent *intent);

/* NULL if there is none. */
const struct intent_endpoint *intent_find_endpoint(const struct intent *intent, const char *name);

/* The network of that name in any document, or NULL. */
json_t *intent_find_network(const json_t *document, const char *name);
