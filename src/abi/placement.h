/*
 * FLUSH and ATOMIC WRITE, from the specification's memory placement extensions. FLUSH is missing
 * from the verbs.h of rdma-core 44, so this file gives its numbers, which are part of the verbs
 * ABI.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#define WR_FLUSH 14
#define WC_FLUSH 8
#define QP_EX_WITH_FLUSH (1U << 11)

/* Access flags of a region or a QP. */
#define ACCESS_FLUSH_GLOBAL (1U << 8)
#define ACCESS_FLUSH_PERSISTENT (1U << 9)

/* Bits of a device's `device_cap_flags_ex`. */
#define DEVICE_FLUSH_GLOBAL (UINT64_C(1) << 38)
#define DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40)

/* A placement type is a set of these. */
enum flush_placement {
    FLUSH_GLOBAL = 1 << 0,
    FLUSH_PERSISTENT = 1 << 1,
};

enum flush_selectivity {
    FLUSH_RANGE,
    FLUSH_WHOLE_REGION,
};

/* What a FLUSH carries besides its key and its address. */
struct flush_scope {
    uint32_t size;
    uint8_t placement;   /* enum flush_placement */
    uint8_t selectivity; /* enum flush_selectivity */
};

static inline bool flush_scope_is_valid(const struct flush_scope *scope)
{
    return scope->placement && !(scope->placement & ~(FLUSH_GLOBAL | FLUSH_PERSISTENT)) &&
           scope->selectivity <= FLUSH_WHOLE_REGION;
}

/* The access that the responder's QP and region must allow. */
static inline uint32_t flush_scope_access(const struct flush_scope *scope)
{
    return (scope->placement & FLUSH_GLOBAL ? ACCESS_FLUSH_GLOBAL : 0) |
           (scope->placement & FLUSH_PERSISTENT ? ACCESS_FLUSH_PERSISTENT : 0);
}
