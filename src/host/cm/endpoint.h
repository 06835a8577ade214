/* What a vport in a virtual network changes for rdma_cm: its addresses, and who may connect. */
#pragma once

#include "host/cm/id.h"

bool cm_endpoint_is_authorized(const struct cm_id *id);

/* An endpoint has one address, for which loopback stands too. Returns whether it is that, or any.
 */
bool cm_endpoint_map_address(const struct vport *vport, struct cm_addr *address);

/* Routes a bound id. Returns false if its network has no way there. */
bool cm_endpoint_route(struct cm_id *id, const struct cm_addr *destination);

/* Whether the rules let anything pass between the id and a peer, one of which listens at `port`. */
bool cm_endpoint_allows(const struct cm_id *id, const void *peer, uint16_t port, bool is_passive);

/*
 * Tells the engine which connection a QP is about to have, so that rules on ports find it before
 * its first packet. Call it without the exchange's lock.
 */
void cm_endpoint_register_qp(struct cm_channel *channel, uint32_t handle, uint32_t qp_number);
