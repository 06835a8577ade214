/*
 * Isolation across hosts on real ports. A host announces the GIDs of each port that has a sensitive
 * tenant, and a port elsewhere whose QPs lead to one of them counts that tenant as its own
 * neighbour.
 */
#pragma once

#include <jansson.h>

#include "host/ports/ports.h"

/* Zeroed memory is the start. */
struct sensitive_ports {
    uint64_t until_ns[LIMIT_PORTS];
    json_t *gids[LIMIT_PORTS];
};

/* Returns a new announcement, or NULL while there is nothing to say. */
json_t *sensitive_ports_announce(struct sensitive_ports *sensitive_ports, struct ports *ports);
void sensitive_ports_clear(struct sensitive_ports *sensitive_ports);

/* Takes an array of all that other hosts now announce. */
void sensitive_ports_set_remote(struct ports *ports, const json_t *announcements);
