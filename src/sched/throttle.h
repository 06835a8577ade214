/*
 * A sender's reaction to congestion notification packets (CNPs), in the manner of DCQCN (Zhu et
 * al.). The first CNP sets a rate limit of 7/8 of the measured sending rate, and each period with a
 * CNP cuts the limit by another eighth. Each period without a CNP raises it by 1/32 plus 5 Mb/s.
 * The limit is removed once it is four times what is being sent. No acknowledgements are needed, so
 * this works for UC and UD too.
 *
 * A zeroed throttle has no limit. The caller serialises access and passes in the time.
 */
#pragma once

#include "sched/bucket.h"

struct throttle {
    struct bucket bucket; /* The caller may send once `bucket.ready_ns` has passed. */
    uint64_t period_start_ns, period_bytes;
    uint64_t sent_bps; /* The rate that was measured in the last period. */
    uint64_t next_cut_ns;
};

/* Accounts for bytes that were sent. */
void throttle_take(struct throttle *throttle, uint64_t size_bytes, uint64_t now_ns);
/* Reacts to a CNP. */
void throttle_slow_down(struct throttle *throttle, uint64_t now_ns);
