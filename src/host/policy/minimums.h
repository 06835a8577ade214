/* Whether the guaranteed minimums can all be met. The caller holds the registry's lock. */
#pragma once

#include "host/policy/registry.h"

/* The sum of what is reserved for all accounts. */
uint64_t minimums_total_bps(const struct registry *registry);

/* What that may be: the slowest port that has a known speed, or else what the engine is sure of. */
uint64_t minimums_capacity_bps(const struct registry *registry);

/*
 * Checks them after a change. A total that has not grown past `former_total_bps` passes, so one
 * that is too high can be mended step by step. Returns 0, or -ERANGE with the cause.
 */
int minimums_check(const struct registry *registry, uint64_t old_total_bps, struct reason *reason);
