/*
 * Reports the authentication state of this host's tunnels, for `fairverbs net show` and the log.
 * Any thread but the engine's may call these functions, which take the overlay's lock.
 */
#pragma once

#include <jansson.h>

#include "host/nic/overlay/overlay.h"

/*
 * Returns {"secret": PATH, "hosts": [{"name", "address", "state"}]}, with the peers that the intent
 * `view` lists. Returns NULL if memory is short.
 */
json_t *tunnel_report_describe(struct overlay *overlay, const json_t *view);

/*
 * Logs one line if any peer's packets have failed authentication since the last call. Returns
 * whether a line was logged.
 */
bool tunnel_report_log_fault(struct overlay *overlay);
