/*
 * Probes the service nodes and gateways that this host depends on, and answers the probes of other
 * hosts. overlay/health.h judges the answers. A probe crosses the authenticated tunnel in both
 * directions, and is answered by the engine, so an answer shows that the whole data path works.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/link/link.h"

/* Call this when the overlay's table has been replaced. */
void liveness_restart(struct overlay *overlay);

/* Takes an authentic packet without its trailer. Returns false if the packet is not a probe. */
bool liveness_receive(struct link *link, struct tunnel_peer *peer, const uint8_t *bytes,
                      uint32_t size);
