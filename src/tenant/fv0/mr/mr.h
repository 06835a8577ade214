/* A memory region of a software device. */
#pragma once

#include "tenant/fv0/core/context.h"
#include "tenant/memory/ranges.h"

struct soft_mr {
    struct ibv_mr verbs;
    struct register_mr_request registered;
    struct tracked_range *range; /* It changes only under the copier's lock. */
    struct soft_mr *next_by_key;
    bool has_truncatable_file; /* As in struct region_survey. */
    atomic_bool is_mapped;     /* Whether it has a `share`, for those who do not hold the lock. */

    /* sharing.c's, under process_lock(). */
    struct backing_segment *segment; /* NULL while the engine has mapped none of the region. */
    struct list segment_link;
    bool was_mapped_before_fork;
    uint64_t registered_ns, mapping_cost_ns; /* Of a region that was shared as it was registered. */
};

/* Makes the region visible to mr_find_readable(), and invisible again. */
void mr_link_key(struct soft_context *context, struct soft_mr *mr);
void mr_unlink_key(struct soft_context *context, const struct soft_mr *mr);

/* A region that the CPU can read, as of one value of `ranges_generation`. Zeroed memory is none. */
struct readable_mr {
    uint64_t generation;
    uint32_t key;
    bool needs_kernel; /* Only a system call can read it safely. */
    uint64_t iova, size, address;
};

/* Finds what the key opens to a QP of this PD. The size is zero if that is nothing readable. */
struct readable_mr mr_find_readable(const struct ibv_pd *pd, uint32_t key);
