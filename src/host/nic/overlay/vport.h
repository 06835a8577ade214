/*
 * A vport attaches a context or an rdma_cm id to a network: to an endpoint of a virtual network, or
 * to the physical network. The daemon assigns the vport, and the tenant's library cannot change it.
 *
 * The functions that take an overlay hold the overlay's lock while they read its table, so the
 * engine's thread must not call them.
 */
#pragma once

#include "abi/protocol.h"
#include "host/nic/overlay/overlay.h"
#include "roce/psn.h"

/* A vport outlives the table that granted it, so a later table may have revoked the endpoint. */
struct vport {
    union ibv_gid address;
    uint32_t network; /* Zero is the physical network. */
    uint32_t mtu_bytes;
    char account[LIMIT_NAME_SIZE];
};

/* Returns whether two vports are the same, and so share rdma_cm's port space. */
static inline bool vport_equals(const struct vport *a, const struct vport *b)
{
    return a->network == b->network && (!a->network || (gid_equals(&a->address, &b->address) &&
                                                        strcmp(a->account, b->account) == 0));
}

/* Returns whether the table still grants the vport to its account. Any thread may call this. */
bool vport_is_held(const struct vport *vport, const struct net_table *table);

/* Returns 0 if the table in force still grants the vport, or else -EACCES with the cause. */
int vport_check(const struct vport *vport, struct overlay *overlay, struct reason *reason);

/* Changes a device's GIDs and MTU to those that the vport sees. */
void vport_describe(const struct vport *vport, struct device_description *device);

/* Looks an address up in the vport's network. Returns whether the network has the address. */
bool vport_locate(const struct vport *vport, struct overlay *overlay, const void *address,
                  struct net_location *location);

/* Returns the operations that the network's rules allow. Both ends must be in the network. */
uint32_t vport_allowed(const struct vport *vport, struct overlay *overlay,
                       const struct net_query *query);
