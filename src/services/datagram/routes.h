/*
 * A set-associative cache of address handles, by remote host. Its fixed size bounds the device's
 * state however many peers there are. Only the thread that owns the endpoint calls this module.
 */
#pragma once

#include "services/adapter/adapter.h"
#include "services/datagram/packet_io.h"

#define ROUTE_SET_BITS 7
#define ROUTE_WAYS 8

struct route_entry {
    uint8_t gid[16];
    uint32_t lid;
    bool is_stale;
    struct ibv_ah *ah;
    uint64_t last_use; /* The value of `packet_io.sent` after the last send through this handle. */
};

struct routes {
    struct ibv_pd *pd;
    struct ibv_ah_attr common;
    struct route_entry *latest; /* The last entry used, for a fast path. Never a stale entry. */
    struct route_entry retired; /* A replaced handle, which the device may still be reading. */
    struct route_entry sets[1 << ROUTE_SET_BITS][ROUTE_WAYS];
};

/* `routes` must be zeroed. */
void routes_init(struct routes *routes, struct ibv_pd *pd, const struct adapter *adapter,
                 uint8_t traffic_class);
void routes_destroy(struct routes *routes);

/*
 * Marks a host's handles as stale, because the host may have changed. A real device's handle holds
 * the MAC address that the host had when the handle was created.
 */
void routes_renew(struct routes *routes, const uint8_t gid[16]);

/* The slow path of routes_find(). */
struct route_entry *routes_search(struct routes *routes, const struct endpoint_address *to,
                                  uint64_t completed);

static inline bool route_leads_to(const struct route_entry *entry,
                                  const struct endpoint_address *to)
{
    return memcmp(entry->gid, to->gid, sizeof(to->gid)) == 0 && entry->lid == to->lid && entry->ah;
}

/* Returns the handle for the next datagram, or NULL if no handle can be created now. */
static inline struct ibv_ah *routes_find(struct routes *routes, const struct endpoint_address *to,
                                         const struct packet_io *io)
{
    struct route_entry *entry = routes->latest;

    if (!route_leads_to(entry, to) && !(entry = routes_search(routes, to, io->completed)))
        return NULL;
    entry->last_use = io->sent + 1;
    return entry->ah;
}
