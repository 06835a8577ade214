/*
 * Resolves where an address leads from a channel's network namespace. In order of preference, the
 * result is the channel's own namespace, another namespace of this host that a probe reaches (see
 * probe.h), or another host. Endpoints of virtual networks use endpoint.h instead.
 *
 * The channel's thread calls these functions without the manager's lock, because they can block.
 */
#pragma once

#include "host/cm/id.h"

struct cm_route {
    enum {
        CM_ROUTE_NONE,
        CM_ROUTE_LOCAL,  /* To a port space of this daemon. */
        CM_ROUTE_REMOTE, /* To another host, if a device reaches it. */
    } kind;
    /* The members below apply to a local route. */
    uint64_t netns;             /* The cookie of the destination's namespace. */
    struct cm_addr source;      /* For an id that is bound to a wildcard. It has no port. */
    struct cm_addr seen_source; /* The source as a listener in another namespace sees it. */
};

/* Whether an id of the channel may be bound to the address. */
bool cm_route_is_source(const struct cm_channel *channel, const struct cm_addr *address);

/* `source` may be a wildcard, or have the family AF_UNSPEC. */
struct cm_route cm_route_find(const struct cm_channel *channel, const struct cm_addr *source,
                              const struct cm_addr *destination);
