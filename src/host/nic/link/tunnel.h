/*
 * What the control path needs of the VXLAN tunnels to other hosts. Any thread but the engine's may
 * call these functions, which take the overlay's lock to read its table.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/overlay/vport.h"

/*
 * Attaches a vport to its account's endpoint of that name. Returns 0, or a negative errno with the
 * cause.
 */
int tunnel_attach_vport(struct vport *vport, struct overlay *overlay, const char *endpoint,
                        struct reason *reason);

/*
 * Returns the link that leads to an address in the vport's network, and fills in `av`. Returns NULL
 * if there is no route.
 */
const struct link *tunnel_route(const struct vport *vport, struct overlay *overlay,
                                const void *address, uint8_t traffic_class,
                                struct address_vector *av);

/* Tells the hosts that replicate in the vport's network that a group has a member here. */
void tunnel_announce_group(struct overlay *overlay, const struct vport *vport,
                           const union ibv_gid *group);

/* Does the same for the groups of the physical peers whose gateway or standby this host is. */
void tunnel_announce_gateway_groups(struct overlay *overlay);
