/*
 * Decides which hosts carry which networks. A host's table and a host's slice of the intent both
 * follow from this decision. The function keeps no state.
 */
#pragma once

#include "host/net/intent.h"

/* `group` is the `group` of one or more networks, all of which the host carries. */
typedef void carrier_visitor(const struct intent_network *group, const struct intent_host *host,
                             void *argument);

/* Calls `visit` at least once for each host and each group of networks that the host carries. */
void carriers_visit(const struct intent *intent, carrier_visitor *visit, void *argument);
