/*
 * Estimates the resources that a load needs on its server. A server does not authenticate its
 * client, so it checks the estimate against its limits before it allocates anything.
 */
#pragma once

#include "bench/load/plan.h"

struct load_footprint {
    uint64_t processes;
    uint64_t threads; /* In all processes together. */
    uint64_t memory_bytes;
};

/* A server's default limits, which allow every default step of `bench qp-scale`. */
#define FOOTPRINT_DEFAULT_LIMIT ((struct load_footprint){16, 64, GIB})

#define FOOTPRINT_LARGEST_PAGE_BYTES (64 * KIB)

/* `plan` must have passed plan_finish(). The memory is an estimate on the high side. */
struct load_footprint footprint_of(const struct plan *plan, uint64_t page_bytes);

/* Returns 0, or -EDQUOT with a reason that names the server options which would allow the plan. */
int footprint_check(const struct plan *plan, const struct load_footprint *bound,
                    struct reason *reason);
