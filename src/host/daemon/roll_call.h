/* The rows of a status report: what the registry, the engine and the gates know of each tenant. */
#pragma once

#include "host/daemon/registry.h"

/*
 * Reads, at one instant, every tenant that `uid` may see: all for root and the daemon's owner,
 * otherwise its own. Sets the header's time and counts, and each software port's totals. The caller
 * frees the result, which is NULL if memory is short.
 */
struct tenant_status *roll_call_take(struct registry *registry, uid_t uid,
                                     struct status_header *header,
                                     struct tenant_counters totals[LIMIT_DEVICES]);
