/*
 * rdma_cm for a channel that is attached to an endpoint of a virtual network: the addresses that
 * its ids may use, their routes, and the network's access rules. The caller holds the manager's
 * lock for the functions that take an id. The overlay's lock is taken inside.
 */
#pragma once

#include "host/cm/id.h"

/* Whether the current intent still lets the id's account use the id's vport. */
bool cm_endpoint_is_authorized(const struct cm_id *id);

/*
 * Replaces the loopback address by the endpoint's only address. Returns whether the result is the
 * endpoint's address or a wildcard.
 */
bool cm_endpoint_map_address(const struct vport *vport, struct cm_addr *address);

/*
 * Sets a bound id's source and destination. Returns false if the network does not reach the
 * destination.
 */
bool cm_endpoint_route(struct cm_id *id, const struct cm_addr *destination);

/* Returns the virtual network that has the id's destination, or zero if there is none. */
uint32_t cm_endpoint_destination_network(const struct cm_id *id);

/*
 * Whether the rules allow any operation, in either direction, between the id and a peer. `port` is
 * the listener's port, and `is_passive` says that the id is the listener.
 */
bool cm_endpoint_allows(const struct cm_id *id, const void *peer, uint16_t port, bool is_passive);

/*
 * Tells the engine which connection a QP is about to carry, so that rules with a port apply from
 * the QP's first packet. Call this without the manager's lock.
 */
void cm_endpoint_register_qp(struct cm_channel *channel, uint32_t handle, uint32_t qp_number);
