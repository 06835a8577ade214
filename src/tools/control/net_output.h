/* Asking the daemon about virtual networks and the cluster. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/log.h"

/* Prints an answer, whose reference it takes, or why there is none. Returns the exit status. */
int net_print_answer(json_t *answer, bool as_json, int (*print)(const json_t *answer),
                     const struct reason *reason);

/* Each prints such an answer for people, and returns 0 or a negative errno. */
int net_print_intent(const json_t *shown);
int net_print_cluster(const json_t *cluster);
