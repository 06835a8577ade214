/*
 * Compares, edits and filters intent documents. These functions keep no state. A returned json_t is
 * a new reference, or NULL if memory is short.
 */
#pragma once

#include "base/log.h"
#include "host/net/intent.h"

/*
 * Returns an array of "-" and "+" lines that describe the differences to a user. The array is empty
 * if the documents are equivalent. Both documents must be valid.
 */
json_t *changes_list(const json_t *before, const json_t *after);

/*
 * For each network that has the same owner in both documents, copies "rules" and "default" from
 * `current` unless `next` gives them. An operator's new intent thus keeps what the owners have set.
 * Routers are kept likewise; see router_changes.h.
 */
void changes_keep_owners_rules(const json_t *current, json_t *next);

/*
 * Replaces a network's "rules" and "default" with those in `edit`. `account` must own the network,
 * or be NULL for an operator. Returns 0, or a negative errno with the cause. The new rules are not
 * validated until intent_compile().
 */
int changes_edit_rules(json_t *document, const char *network, const json_t *edit,
                       const char *account, struct reason *reason);

/*
 * Returns the part of the document that an account may see: the networks that the account owns or
 * has an endpoint in, the routers and hosts of those networks, and the account's terms.
 */
json_t *changes_view_for(const json_t *document, const char *account);
