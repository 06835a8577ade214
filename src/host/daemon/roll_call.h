/* The rows of a status report: what the registry, the engine and the gates know of each tenant. */
#pragma once

#include "host/daemon/registry.h"

/*
 * Reads, at one instant, every tenant that the caller may see. Sets the header's time and counts,
 * and each software port's totals. The caller frees the result, which is NULL if memory is short.
 */
struct tenant_status *roll_call_take(struct registry *registry, const struct caller *caller,
                                     struct status_header *header,
                                     struct tenant_counters totals[LIMIT_DEVICES]);
