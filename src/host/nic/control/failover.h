/*
 * Chooses the active gateway of each location that has a standby. Every host chooses for itself,
 * from its own probes. The gateway is preferred, so hosts that see the same states agree.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/* How often the net agent calls failover_follow(). This adds to the time of a takeover. */
#define FAILOVER_INTERVAL_NS (200 * MILLISECOND)

/*
 * Updates the locations of the table in force, and returns whether any has changed its gateway.
 * Call this in an engine_call(), with the overlay's lock held for writing.
 */
bool failover_choose(struct overlay *overlay);

/*
 * Records the networks for which this host cannot relay. If those or another host's health have
 * changed, chooses again and redirects the connected QPs. Returns whether a location has
 * changed its gateway. Only the net agent's thread calls this.
 */
bool failover_follow(struct nic *nic, const struct unready_networks *unready);
