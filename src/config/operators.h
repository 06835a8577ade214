/*
 * The setting --operators-from: where root counts as an operator, besides the daemon's own PID
 * namespace. The module has no state.
 */
#pragma once

#include "base/log.h"
#include "config/rulebook.h"

#define OPERATORS_MAX_CGROUPS 8

struct operator_origins {
    bool has_host; /* The kernel's initial PID namespace. */
    uint32_t cgroup_count;
    char cgroups[OPERATORS_MAX_CGROUPS][RULE_CGROUP_SIZE];
};

/* Parses a list of the word "host" and cgroup patterns. Returns 0, or -EINVAL with the cause. */
int operator_origins_parse(struct operator_origins *origins, const char *list,
                           struct reason *reason);
