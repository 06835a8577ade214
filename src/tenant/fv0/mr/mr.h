/* A memory region of a software device. */
#pragma once

#include "tenant/fv0/core/context.h"
#include "tenant/memory/maps.h"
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

/* What lies under a region. */
struct memory_scan {
    struct mapping largest;    /* The mapping that holds most of it, whole, and without its name. */
    bool has_truncatable_file; /* One that the program could truncate, so that reading it would
                                  raise SIGBUS. */
    bool has_anonymous, has_moved, has_private;
    bool is_offered_memfd; /* `largest` is a memfd named "fairverbs", which the daemon may seal. */
    uint64_t untouched_bytes; /* An estimate, for a large anonymous range. Otherwise zero. */
};

/*
 * Checks the range as pinning would. Returns 0, or -EFAULT if some of it is unmapped, lacks the
 * `protection`, or has no page to give.
 */
int scan_memory(uint64_t address, uint64_t size, int protection, struct memory_scan *scan);

/* A region that the CPU can read, as of one value of `ranges_generation`. Zeroed memory is none. */
struct readable_mr {
    uint64_t generation;
    uint32_t key;
    bool needs_kernel; /* Only a system call can read it safely. */
    uint64_t iova, size, address;
};

/* Finds what the key opens to a QP of this PD. The size is zero if that is nothing readable. */
struct readable_mr mr_find_readable(const struct ibv_pd *pd, uint32_t key);

/* Frees a struct soft_mr that the daemon has forgotten, and that is no longer shared. */
void mr_free(void *object);
