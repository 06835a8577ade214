/*
 * Derives from a host's table what the kernel's datapath is to do, in the form that abi/datapath.h
 * describes. The rules are evaluated here for each pair of addresses, so the helper knows nothing
 * of rules or routers. These functions keep no state.
 */
#pragma once

#include "host/net/table.h"

/*
 * The daemons carry the traffic of two addresses if more rules than this concern the pair. The
 * limit bounds the work that a network's owner can cause.
 */
#define KERNEL_PLAN_MAX_RULES 128

/*
 * Returns a plan without endpoints, which is empty unless this host uses the kernel's datapath.
 * `table` may be NULL.
 */
json_t *kernel_plan_create(const struct net_table *table);

/*
 * Adds the members `address`, `vni`, `peers` and `policies` to an endpoint of the plan, and adds
 * the networks that the endpoint needs. `switches` maps the address of each host whose helper runs
 * to the MAC address of its switch. Returns 0 or -ENOMEM.
 */
int kernel_plan_fill_endpoint(json_t *plan, json_t *endpoint, const struct net_table *table,
                              const struct local_endpoint *local, const json_t *switches);
