/* Asking the daemon about virtual networks and the cluster. */
#pragma once

#include <jansson.h>

#include "abi/protocol.h"

/* Sends the text with the request, unless it is NULL. Returns the answer, or NULL with the cause.
 */
json_t *net_ask(const struct network_request *request, const char *text, size_t size,
                struct reason *reason);

/* Prints an answer, whose reference it takes, or why there is none. Returns the exit status. */
int net_present(json_t *answer, bool as_json, int (*print)(const json_t *answer),
                const struct reason *reason);

/* Each prints such an answer for people, and returns 0 or a negative errno. */
int net_print_intent(const json_t *shown);
int net_print_cluster(const json_t *cluster);
