/*
 * Isolation across hosts on real ports. A port is sensitive while it has a latency or rate tenant.
 * Each host announces the GIDs of its sensitive ports through etcd. If a port on another host has a
 * QP that is connected to such a GID, that port's governor shapes its tenants as if the sensitive
 * tenant were local.
 *
 * The reporter's thread builds announcements and owns `struct sensitive_ports`. The follower passes
 * on those of other hosts. Both use engine_call() to reach the governors.
 */
#pragma once

#include <jansson.h>

#include "host/ports/ports.h"

/* Zeroed memory is the initial state. */
struct sensitive_ports {
    uint64_t until_ns[LIMIT_PORTS]; /* A port is announced until this time. */
    json_t *gids[LIMIT_PORTS];      /* Cached from sysfs while the port is announced. */
};

/* Returns this host's announcement as a new reference, or NULL if no port is sensitive. */
json_t *sensitive_ports_announce(struct sensitive_ports *sensitive_ports, struct ports *ports);
void sensitive_ports_clear(struct sensitive_ports *sensitive_ports);

/* Replaces the set of sensitive remote GIDs. The array has every other host's announcement. */
void sensitive_ports_set_remote(struct ports *ports, const json_t *announcements);
