/*
 * Reads PeRF's environment variables, and converts them to our units. The module has no state.
 * docs/reference/preempt-compatibility.md describes the variables.
 */
#pragma once

#include "abi/tenant_spec.h"
#include "base/log.h"

/* A field is zero if its variable is unset or empty. */
struct perf_variables {
    struct tenant_limits tenant;
    /* Only the daemon uses the following fields. */
    uint64_t enable;
    uint64_t nic_rate_bps, nic_qp_messages_per_s, nic_qps;
};

/* Returns 0, or -EINVAL with a line that names the variable. */
int perf_variables_read(struct perf_variables *values, struct reason *reason);
