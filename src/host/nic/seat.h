/*
 * Where a context or an rdma_cm id is: at an endpoint of a virtual network, or in the physical one.
 * The daemon gives it, and the tenant's library has no say. These are for any thread but the
 * engine's, and read the table under its lock.
 */
#pragma once

#include "abi/protocol.h"
#include "host/net/table.h"

struct engine;
struct heading;
struct link;

/* It outlasts the table that gave it, and may then be held no longer. */
struct seat {
    union ibv_gid address;
    uint32_t network; /* Zero: the physical one. */
    uint32_t mtu_bytes;
    char account[LIMIT_NAME_SIZE];
};

/* Whether they are one place, in whose port space each may meet the other. */
static inline bool seat_equals(const struct seat *a, const struct seat *b)
{
    return a->network == b->network && (!a->network || (gid_equals(&a->address, &b->address) &&
                                                        strcmp(a->account, b->account) == 0));
}

/* Whether that table still gives the account this seat. It may be called on the engine's thread. */
bool seat_is_held(const struct seat *seat, const struct net_table *table);

/* Returns 0, or -EACCES with the cause. */
int seat_check(const struct seat *seat, struct engine *engine, struct reason *reason);

/* Moves a seat to its account's endpoint of that name. Returns 0, or a negative errno with the
 * cause. */
int seat_take(struct seat *seat, struct engine *engine, const char *endpoint,
              struct reason *reason);

/* Changes a device's description to what is seen from there. */
void seat_describe(const struct seat *seat, struct device_description *device);

/* Finds an address of its network. Returns whether it is one. */
bool seat_locate(const struct seat *seat, struct engine *engine, const void *address,
                 struct net_location *location);

/* The operations that its network allows. Both ends must be in it. */
uint32_t seat_allowed(const struct seat *seat, struct engine *engine,
                      const struct net_query *query);

/* The link that leads to an address of its network, and the heading; NULL if there is no way. */
const struct link *seat_route(const struct seat *seat, struct engine *engine, const void *address,
                              uint8_t traffic_class, struct heading *heading);
