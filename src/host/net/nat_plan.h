/*
 * Derives from a host's table the source NAT that the privileged helper is to set up, in the form
 * that abi/datapath.h describes. The function keeps no state.
 */
#pragma once

#include "host/net/table.h"

/* Adds "nat" to a plan if this host serves an uplink. `table` may be NULL. Returns 0 or -ENOMEM. */
int nat_plan_add(json_t *plan, const struct net_table *table);
