/* Builds the routers of a host's table. These functions are private to this folder. */
#pragma once

#include "host/net/table.h"

/*
 * Adds the routers of the table's networks, which must be sorted, and gives each network its ports.
 * Sets `is_peer`, in the order of the intent's hosts, for the other hosts that serve an uplink.
 * Returns false if memory is short.
 */
bool table_routers_add(struct net_table *table, const struct intent *intent, bool *is_peer);
void table_routers_free(struct net_table *table);
