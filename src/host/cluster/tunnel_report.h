/* Tells people how this host's tunnels are doing. Not for the engine's thread. */
#pragma once

#include <jansson.h>

#include "host/nic/overlay/overlay.h"

/*
 * Returns the path of the `secret`, and `hosts` with the `name`, `address` and `state` of each peer
 * that the intent `view` has. Returns NULL without memory.
 */
json_t *tunnel_report_describe(struct overlay *overlay, const json_t *view);

/* Logs a peer whose packets have lately failed authentication. Returns whether there was any. */
bool tunnel_report_log_fault(struct overlay *overlay);
