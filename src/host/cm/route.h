/*
 * Where an address leads from a channel's network namespace. These ask the kernel and may wait, so
 * call them without the exchange's lock. They are not for endpoints of virtual networks.
 */
#pragma once

#include "host/cm/id.h"

struct cm_route {
    enum {
        CM_ROUTE_NONE,
        CM_ROUTE_LOCAL,  /* To a port space of this daemon. */
        CM_ROUTE_REMOTE, /* To another host, if a device reaches it. */
    } kind;
    /* The rest is for a local route. */
    uint64_t netns;             /* The destination's. */
    struct cm_addr source;      /* For a caller that has none. Without a port. */
    struct cm_addr seen_source; /* The caller as the listener sees it, if that is elsewhere. */
};

/* Whether an id of the channel may be bound to the address. */
bool cm_route_is_source(const struct cm_channel *channel, const struct cm_addr *address);

/* `source` may be a wildcard, or no address. */
struct cm_route cm_route_find(const struct cm_channel *channel, const struct cm_addr *source,
                              const struct cm_addr *destination);
