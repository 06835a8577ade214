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
#include "roce/address_vector.h"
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

/*
 * Finds the path from the vport to the endpoint with an address, in the vport's network or across
 * routers. Returns false if there is none. Any thread may call this.
 */
bool vport_find_path(const struct vport *vport, const struct net_table *table, const void *address,
                     struct net_path *path);

/* Copies that endpoint's location, and returns the endpoint's network. Returns zero for none. */
uint32_t vport_locate(const struct vport *vport, struct overlay *overlay, const void *address,
                      struct net_location *location);

/*
 * Returns the operations that the rules allow from the vport to a peer, or from a peer to the
 * vport. The query's `from` or its `to` is the vport's address.
 */
uint32_t vport_allowed(const struct vport *vport, struct overlay *overlay,
                       const struct net_query *query);

/* Returns the inner addresses of the packets that the vport sends to `peer` along a path. */
static inline struct tunnel vport_tunnel(const struct vport *vport, const struct roce_path *path,
                                         const union ibv_gid *peer, uint8_t hop_limit)
{
    return (struct tunnel){.network = path->network,
                           .hop_limit = roce_path_hop_limit(path, hop_limit),
                           .near = vport->address,
                           .far = *peer,
                           .return_network = path->hop_count ? vport->network : 0};
}
