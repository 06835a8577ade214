/*
 * What an owner may do with a router, and what an account may see of routers. Like changes.h, these
 * functions work on documents and keep no state.
 */
#pragma once

#include "base/log.h"
#include "host/net/intent.h"

/*
 * Replaces those of a router's "ports", "routes", "rules" and "default" that `edit` gives.
 * `account` must own the router and every network in which the router then has a port, or be NULL
 * for an operator. Returns 0, or a negative errno with the cause. The rest is not validated until
 * intent_compile().
 */
int router_changes_edit(json_t *document, const char *router, const json_t *edit,
                        const char *account, struct reason *reason);

/*
 * For each router that has the same owner in both documents, copies those four keys from `current`
 * unless `next` gives them. A port is not copied if the owner does not own its network in `next`,
 * and neither is a route through that port. `next` need not be valid.
 */
void router_changes_keep_owners(const json_t *current, json_t *next);

/*
 * Returns an array of the routers that an account may see beside `networks`, which are the networks
 * of the account's view. Of a router that also has a port in another network, the account sees only
 * the name, the owner and the ports in `networks`, with "partial": true.
 */
json_t *router_changes_view(const json_t *document, const json_t *networks, const char *account);
