#include "services/datagram/routes.h"

#define HOP_LIMIT 64

void routes_init(struct routes *routes, struct ibv_pd *pd, const struct adapter *adapter,
                 uint8_t traffic_class)
{
    routes->pd = pd;
    routes->latest = &routes->sets[0][0];
    /* On InfiniBand too, since the header is what names a sender. */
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
}

static size_t set_of(const struct place *to)
{
    uint64_t halves[2];

    memcpy(halves, to->gid, sizeof(halves));
    return __builtin_bswap64(halves[0] ^ halves[1]) * UINT64_C(0x9e3779b97f4a7c15) >>
           (64 - ROUTE_SET_BITS);
}

struct route_entry *routes_search(struct routes *routes, const struct place *to, uint64_t finished)
{
    struct route_entry *set = routes->sets[set_of(to)], *oldest = set;

    for (struct route_entry *entry = set; entry < set + ROUTE_WAYS; entry++) {
        if (route_leads_to(entry, to))
            return routes->latest = entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    /* A device may read a handle until its datagram has gone. */
    if (oldest->last_use > finished)
        return NULL;

    struct ibv_ah_attr attributes = routes->common;
    attributes.dlid = to->lid;
    memcpy(attributes.grh.dgid.raw, to->gid, sizeof(to->gid));
    if (oldest->ah)
        ibv_destroy_ah(oldest->ah);
    *oldest = (struct route_entry){.lid = to->lid, .ah = ibv_create_ah(routes->pd, &attributes)};
    memcpy(oldest->gid, to->gid, sizeof(to->gid));
    return oldest->ah ? routes->latest = oldest : NULL;
}
