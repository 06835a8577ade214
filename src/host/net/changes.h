/* From one document to the next. Each that returns a new reference gives NULL without memory. */
#pragma once

#include "base/log.h"
#include "host/net/intent.h"

/* An array of lines for people, from two that compile. It is empty if they mean the same. */
json_t *changes_list(const json_t *before, const json_t *after);

/* A network with an owner keeps its rules and its default, unless `next` gives them. */
void changes_keep_owners_rules(const json_t *current, json_t *next);

/*
 * Replaces a network's rules and default with those of `edit`, for its owner or, with no `account`,
 * for an operator. Returns 0, or a negative errno with the cause. It leaves their checking to
 * intent_compile().
 */
int changes_edit_rules(json_t *document, const char *network, const json_t *edit,
                       const char *account, struct reason *reason);

/* What an account may see: the networks that it owns or has an endpoint in, and their hosts. */
json_t *changes_view_for(const json_t *document, const char *account);
