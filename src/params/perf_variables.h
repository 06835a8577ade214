/* PeRF's environment variables, in our units. docs/reference/preempt-compatibility.md describes
 * them. */
#pragma once

#include "abi/tenant_limits.h"
#include "base/log.h"

/* Zero where a variable is unset or empty. */
struct perf_variables {
    struct tenant_limits tenant;
    /* For the daemon. */
    uint64_t enable;
    uint64_t nic_rate_bps, nic_qp_messages_per_s, nic_qps;
};

/* Returns 0, or -EINVAL with a line that names the variable. */
int perf_variables_read(struct perf_variables *values, struct reason *reason);
