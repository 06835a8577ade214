/*
 * The limits that a process can ask for its own tenant. In each field a lower value is stricter,
 * and zero means that the limit is not set.
 */
#pragma once

#include "governor/governor.h"

struct tenant_limits {
    uint64_t max_rate_bps;
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait; /* Or GOVERNOR_NO_WAITS. */
};
