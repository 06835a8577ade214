/*
 * A port's raw counters: an object of groups, each an object of whole numbers. Every port has the
 * groups "counters" and "hw_counters", as in sysfs. Each function gives NULL if memory is short.
 */
#pragma once

#include <jansson.h>

#include "ipc/status.h"
#include "sysfs/real_port.h"

/* Adds "ethtool". */
json_t *port_counters_of_real(const struct real_port *port);

/* Adds "tenants", "link" and "engine", under our own names. */
json_t *port_counters_of_software(const struct status *status, uint32_t port);

/* How much a counter has grown from one sheet to the next. Zero if either lacks it. */
uint64_t port_counters_delta(const json_t *before, const json_t *now, const char *group,
                             const char *name);
