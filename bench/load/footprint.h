/* What a load takes of its server's host, and the most that a server lets a client ask for. */
#pragma once

#include "bench/load/plan.h"

struct load_footprint {
    uint64_t processes;
    uint64_t threads; /* In all processes together. */
    uint64_t memory_bytes;
};

/* It is enough for every default step of `bench qp-scale`. */
#define FOOTPRINT_DEFAULT_LIMIT ((struct load_footprint){16, 64, GIB})

#define FOOTPRINT_LARGEST_PAGE_BYTES (64 * KIB)

/* Of a finished plan, on a host with such pages. The memory is an estimate on the high side. */
struct load_footprint footprint_of(const struct plan *plan, uint64_t page_bytes);

/* Returns 0, or -EDQUOT with the options that would let a server take the finished plan. */
int footprint_check(const struct plan *plan, const struct load_footprint *bound,
                    struct reason *reason);
