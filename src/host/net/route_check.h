/*
 * Checks what no single router shows: that ports fit their networks, and that every address has at
 * most one path, which ends. These functions keep no state, and are private to this folder. Each
 * returns 0, or a negative errno with the place of the fault within `routers`.
 */
#pragma once

#include "host/net/field.h"
#include "host/net/intent.h"

/* Requires that each port has an address of its own, and that its subnet has the endpoints. */
int route_check_ports(const struct intent *intent, const struct json_field *routers);

/* Refuses route loops, paths that are too long, and equally good routers for one destination. */
int route_check_paths(const struct intent *intent, const struct json_field *routers);
