/*
 * Reports which gateways and service nodes this host uses at present, for `fairverbs net show`,
 * `net trace` and `doctor`. Any thread but the engine's may call this, which takes the overlay's
 * lock.
 */
#pragma once

#include <jansson.h>

#include "host/nic/overlay/overlay.h"

/*
 * Describes the networks and routers of the intent `view` that this host carries:
 *
 *   {"service_nodes": {HOST: STATE},
 *    "replication": {NETWORK: HOST, or "" if no service node is up},
 *    "peers": {ENDPOINT: {"active": HOST, "states": {HOST: STATE}}},
 *    "uplinks": {ROUTER: the same}}
 *
 * Only networks that use service nodes are listed, and only peers and uplinks that have a standby.
 * Returns NULL if memory is short.
 */
json_t *role_report_describe(struct overlay *overlay, const json_t *view);
