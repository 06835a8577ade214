/* Prints the daemon's answers about virtual networks and the cluster. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/log.h"

/*
 * Prints the answer as JSON or with `print`, and releases it. If the answer is NULL, logs `reason`.
 * Returns the exit status.
 */
int net_print_answer(json_t *answer, bool as_json, int (*print)(const json_t *answer),
                     const struct reason *reason);

/*
 * These print the answers to NETWORK_SHOW and NETWORK_SHOW_CLUSTER as text. They return 0 or a
 * negative errno.
 */
int net_print_intent(const json_t *shown);
int net_print_cluster(const json_t *cluster);
