/* Address handles by host, in a cache of fixed size: the device holds nothing for each peer. */
#pragma once

#include "services/adapter/adapter.h"
#include "services/datagram/carrier.h"

#define ROUTE_SET_BITS 7
#define ROUTE_WAYS 8

struct route_entry {
    uint8_t gid[16];
    uint32_t lid;
    bool is_stale;
    struct ibv_ah *ah;
    uint64_t last_use; /* The count of the carrier's datagrams. */
};

struct routes {
    struct ibv_pd *pd;
    struct ibv_ah_attr common;
    struct route_entry *latest; /* Never a stale one. */
    struct route_entry retired; /* A handle that has been replaced, and may still be read. */
    struct route_entry sets[1 << ROUTE_SET_BITS][ROUTE_WAYS];
};

/* On zeroed memory. */
void routes_init(struct routes *routes, struct ibv_pd *pd, const struct adapter *adapter,
                 uint8_t traffic_class);
void routes_destroy(struct routes *routes);

/*
 * That host has just been heard from anew. A real device's handle holds the MAC address that it had
 * when it was made, so it is made again.
 */
void routes_renew(struct routes *routes, const uint8_t gid[16]);

struct route_entry *routes_search(struct routes *routes, const struct endpoint_place *to,
                                  uint64_t finished);

static inline bool route_leads_to(const struct route_entry *entry, const struct endpoint_place *to)
{
    return memcmp(entry->gid, to->gid, sizeof(to->gid)) == 0 && entry->lid == to->lid && entry->ah;
}

/* The handle for the carrier's next datagram, or NULL if there is none to be had. */
static inline struct ibv_ah *routes_find(struct routes *routes, const struct endpoint_place *to,
                                         const struct carrier *carrier)
{
    struct route_entry *entry = routes->latest;

    if (!route_leads_to(entry, to) && !(entry = routes_search(routes, to, carrier->finished)))
        return NULL;
    entry->last_use = carrier->sent + 1;
    return entry->ah;
}
