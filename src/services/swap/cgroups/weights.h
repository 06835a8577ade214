/*
 * Turns the applications' weights into weights for BFQ. BFQ divides a device among sibling cgroups,
 * level by level, so each cgroup on the way to an application needs the sum of the applications
 * below it. A pure function.
 */
#pragma once

#include "services/swap/config/tuning.h"

#define BFQ_DEFAULT_WEIGHT 100
#define BFQ_MAX_WEIGHT 1000

/*
 * The weight of the cgroup whose path is the first `length` bytes of `path`. That cgroup is an
 * application's cgroup, or is above one. A weight of 1 becomes BFQ's default, which the unnamed
 * cgroups have, unless a sibling would then exceed BFQ's maximum.
 */
unsigned weights_for_bfq(const struct app_table *app_table, const char *path, size_t length);
