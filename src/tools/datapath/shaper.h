/*
 * Counts what a port's tenant sends, and limits that traffic to the rate that the daemon grants.
 * Each function that returns an int returns 0, or a negative errno with the cause.
 */
#pragma once

#include "tools/datapath/port.h"

int shaper_create(const struct port *port, struct reason *reason);

/* Sets the port's `rate_bps`. The port's filter decides whether packets pass the shaper. */
int shaper_set_rate(struct port *port, uint64_t rate_bps, struct reason *reason);

/*
 * Returns the counters of the devices in a namespace, as an object from each device's name to
 * [bytes, packets] received. Returns NULL if the counters cannot be read.
 */
json_t *shaper_read_counters(int netns);

/* Returns the [bytes, packets] that the port has sent since the last call, or NULL if none. */
json_t *shaper_take_sent(struct port *port, const json_t *counters);
