/*
 * A sender's answer to congestion notices, in the manner of DCQCN (Zhu and others): a rate limit
 * that falls while notices come, climbs when they stop, and ends once it no longer binds. It needs
 * no acknowledgements, so it suits every transport. Zeroed memory is no limit.
 */
#pragma once

#include "sched/bucket.h"

struct throttle {
    struct bucket bucket; /* Send only from its `ready_ns` on. */
    uint64_t period_start_ns, period_bytes;
    uint64_t sent_bps; /* In the last period. */
    uint64_t next_cut_ns;
};

void throttle_take(struct throttle *throttle, uint64_t size_bytes, uint64_t now_ns);
void throttle_slow_down(struct throttle *throttle, uint64_t now_ns);
