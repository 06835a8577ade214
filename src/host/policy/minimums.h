/*
 * Admission control for minimum rates: checks that the minimums of all accounts, connected or not,
 * can be met together. The caller holds the registry's lock.
 */
#pragma once

#include "host/policy/registry.h"

/* The sum of registry_reserved_bps() over all accounts. */
uint64_t minimums_total_bps(const struct registry *registry);

/*
 * The limit on that sum: the speed of the slowest port whose speed is known, or else the rate that
 * the engine can guarantee. Zero if neither exists.
 */
uint64_t minimums_capacity_bps(const struct registry *registry);

/*
 * Checks the minimums after a change. A total that is no higher than `old_total_bps` passes even
 * above the capacity, so that an operator can reduce an excessive total step by step. Returns 0, or
 * -ERANGE with the cause.
 */
int minimums_check(const struct registry *registry, uint64_t old_total_bps, struct reason *reason);
