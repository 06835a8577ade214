/*
 * Reads a port's raw counters into a JSON object of groups, each an object of integers. Every port
 * has the groups "counters" and "hw_counters", as in sysfs. The readers return NULL if memory runs
 * out.
 */
#pragma once

#include <jansson.h>

#include "ipc/status.h"
#include "sysfs/real_port.h"

/* A real port also has the group "ethtool". */
json_t *port_counters_of_real(const struct real_port *port);

/* A software port also has the groups "tenants", "link" and "engine": see abi/counters.h. */
json_t *port_counters_of_software(const struct status *status, uint32_t port);

/* Returns a counter's growth between two such objects, or zero if either lacks the counter. */
uint64_t port_counters_delta(const json_t *before, const json_t *now, const char *group,
                             const char *name);
