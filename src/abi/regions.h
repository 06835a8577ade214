/*
 * The two kinds of memory region that span every address. With IBV_ACCESS_ON_DEMAND such a region
 * is an implicit on-demand region. Without that flag it is a null region, which reads as zeros and
 * discards what is written.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#define WHOLE_ADDRESS_SPACE UINT64_MAX

static inline bool region_is_implicit(uint64_t size, uint32_t access)
{
    return size == WHOLE_ADDRESS_SPACE && (access & IBV_ACCESS_ON_DEMAND);
}

static inline bool region_is_null(uint64_t size, uint32_t access)
{
    return size == WHOLE_ADDRESS_SPACE && !(access & IBV_ACCESS_ON_DEMAND);
}

/* The bytes that a region of this size adds to quotas and to the status. */
static inline uint64_t region_counted_bytes(uint64_t size)
{
    return size == WHOLE_ADDRESS_SPACE ? 0 : size;
}
