#include "services/datagram/routes.h"

#define HOP_LIMIT 64

static struct route_entry no_route;

void routes_init(struct routes *routes, struct ibv_pd *pd, const struct adapter *adapter,
                 uint8_t traffic_class)
{
    routes->pd = pd;
    routes->latest = &no_route;
    /* Use a GRH on InfiniBand too, since receivers identify a sender by its GID. */
    routes->common = (struct ibv_ah_attr){.is_global = 1,
                                          .port_num = adapter->port_number,
                                          .grh = {.sgid_index = adapter->gid_index,
                                                  .hop_limit = HOP_LIMIT,
                                                  .traffic_class = traffic_class}};
}

void routes_destroy(struct routes *routes)
{
    for (size_t set = 0; set < ARRAY_SIZE(routes->sets); set++) {
        for (size_t way = 0; way < ROUTE_WAYS; way++) {
            if (routes->sets[set][way].ah)
                ibv_destroy_ah(routes->sets[set][way].ah);
        }
    }
    if (routes->retired.ah)
        ibv_destroy_ah(routes->retired.ah);
}

static struct route_entry *set_of(struct routes *routes, const uint8_t gid[16])
{
    uint64_t halves[2];

    memcpy(halves, gid, sizeof(halves));
    return routes->sets[__builtin_bswap64(halves[0] ^ halves[1]) * UINT64_C(0x9e3779b97f4a7c15) >>
                        (64 - ROUTE_SET_BITS)];
}

void routes_renew(struct routes *routes, const uint8_t gid[16])
{
    struct route_entry *set = set_of(routes, gid);

    for (struct route_entry *entry = set; entry < set + ROUTE_WAYS; entry++)
        entry->is_stale |= memcmp(entry->gid, gid, sizeof(entry->gid)) == 0;
    routes->latest = &no_route;
}

static struct route_entry make_entry(const struct routes *routes, const struct endpoint_address *to)
{
    struct ibv_ah_attr attributes = routes->common;
    struct route_entry entry = {.lid = to->lid};

    attributes.dlid = to->lid;
    memcpy(attributes.grh.dgid.raw, to->gid, sizeof(to->gid));
    memcpy(entry.gid, to->gid, sizeof(to->gid));
    entry.ah = ibv_create_ah(routes->pd, &attributes);
    return entry;
}

/*
 * Replaces a stale handle. The old handle stays in use if `retired` is still busy, or if creating a
 * new handle fails.
 */
static struct route_entry *renew(struct routes *routes, struct route_entry *entry,
                                 const struct endpoint_address *to, uint64_t completed)
{
    if (routes->retired.last_use > completed)
        return entry;

    struct route_entry fresh = make_entry(routes, to);
    entry->is_stale = false;
    if (fresh.ah) {
        if (routes->retired.ah)
            ibv_destroy_ah(routes->retired.ah);
        routes->retired = *entry;
        *entry = fresh;
    }
    return routes->latest = entry;
}

struct route_entry *routes_search(struct routes *routes, const struct endpoint_address *to,
                                  uint64_t completed)
{
    struct route_entry *set = set_of(routes, to->gid), *oldest = set;

    for (struct route_entry *entry = set; entry < set + ROUTE_WAYS; entry++) {
        if (route_leads_to(entry, to))
            return entry->is_stale ? renew(routes, entry, to, completed) : (routes->latest = entry);
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    /* The device may read a handle until the sends that use it have completed. */
    if (oldest->last_use > completed)
        return NULL;
    if (oldest->ah)
        ibv_destroy_ah(oldest->ah);
    *oldest = make_entry(routes, to);
    return oldest->ah ? routes->latest = oldest : NULL;
}
