/*
 * A memory region of a software device, and the lookup by key that posting uses.
 *
 * Regions are changed under process_lock(). A posting thread looks one up under the context's
 * `keys_lock` alone, and caches the result until `ranges_generation` changes.
 */
#pragma once

#include "tenant/fv0/core/context.h"
#include "tenant/memory/ranges.h"

struct soft_mr {
    struct ibv_mr verbs;
    struct register_mr_request registered; /* What the daemon was told. */
    /* Which of its pages are still there. The pointer changes under `staging.lock`. */
    struct tracked_range *range;
    struct soft_mr *next_by_key;
    bool is_dmabuf;            /* `registered.address` is in the library's mapping of a dma-buf. */
    uint64_t dmabuf_offset;    /* How far into that mapping the region starts. */
    bool has_truncatable_file; /* See struct memory_scan. */
    /* An on-demand region was all readable when its range last started afresh. */
    atomic_bool has_no_holes;
    atomic_bool is_mapped; /* Whether `segment` is set, for readers that lack process_lock(). */

    /* The rest belongs to mr_map.c and backing.c. */
    struct backing_segment *segment; /* NULL while the engine has mapped none of the region. */
    struct list segment_link;
    bool was_mapped_before_fork;
    /* The cost is zero unless the region was mapped as it was registered. */
    uint64_t registered_ns, mapping_cost_ns;
};

static inline bool mr_is_on_demand(const struct soft_mr *mr)
{
    return mr->registered.access & IBV_ACCESS_ON_DEMAND;
}

/* The protection that the pages of a region with these access flags need. */
int mr_protection(uint32_t access);

/* Returns NULL if no region has the key. Hold process_lock(). */
struct soft_mr *mr_find_by_key(const struct soft_context *context, uint32_t key);

/* Makes the region visible to mr_find_readable(), and invisible again. */
void mr_link_key(struct soft_context *context, struct soft_mr *mr);
void mr_unlink_key(struct soft_context *context, const struct soft_mr *mr);

/*
 * A region that the CPU can read while `ranges_generation` equals `generation`. If `size` is zero,
 * there is no such region.
 */
struct readable_mr {
    uint64_t generation;
    uint32_t key;
    bool needs_kernel; /* A load could raise a signal, so read it with a system call. */
    uint64_t iova, size, address;
};

/* Looks up an lkey for a QP of this PD. */
struct readable_mr mr_find_readable(const struct ibv_pd *pd, uint32_t key);
