/*
 * Builds the parts of a host's table that describe gateways and service nodes. These functions are
 * private to this folder. A function that returns false has run out of memory.
 */
#pragma once

#include "host/net/table.h"

/* Lists the groups of the physical peers that `host` may relay for. */
bool table_roles_list_groups(struct carried_network *network, const struct intent_network *source,
                             const struct intent_host *host);

/*
 * Lists the service nodes, the locations with a standby, and the hosts to watch. The table must
 * have its host, peers, networks and routers, in their final order.
 */
bool table_roles_list_hosts(struct net_table *table, const struct intent *intent);

/* Sorts addresses and removes duplicates. Returns how many remain. */
uint32_t table_roles_deduplicate(union ibv_gid *addresses, uint32_t count);
