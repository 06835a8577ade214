/* From a key and an address to bytes: how a QP's requests get at its own tenant's memory. */
#pragma once

#include "host/nic/memory.h"

/*
 * The mapped part of the region that was last used for some purpose, so that using it again takes
 * one range check. It is good until the engine's epoch changes, as it does in engine_sync().
 */
struct opening {
    uint8_t *base;
    uint64_t iova, size;
    uint64_t epoch;
    uint32_t key, access;
};

/* NULL unless all the bytes are in the opening. */
static inline uint8_t *opening_find(const struct opening *opening, uint64_t iova, uint32_t size)
{
    uint64_t offset = iova - opening->iova;

    return range_fits(offset, size, opening->size) ? opening->base + offset : NULL;
}

/* One QP's way into its own memory, in one role. */
struct reach {
    struct opening opening;
    const struct pd *pd;
    const uint64_t *epoch; /* The engine's. */
    uint32_t qp_number;    /* Zero for an SRQ. */
};

static inline bool reach_has_opening(const struct reach *reach, uint32_t key, uint32_t access)
{
    const struct opening *opening = &reach->opening;

    return opening->key == key && opening->access == access && opening->epoch == *reach->epoch;
}

void reach_init(struct reach *reach, const struct pd *pd, uint32_t qp_number);
bool reach_look_up(struct reach *reach, const struct ibv_sge *range, uint32_t offset,
                   uint32_t access, struct span *span);

/*
 * Checks `range` whole, and finds the bytes from `offset` on that are all reached in the same way.
 * `span->size` comes in as the most that is wanted. Returns false if the range is refused.
 */
static inline bool reach_resolve(struct reach *reach, const struct ibv_sge *range, uint32_t offset,
                                 uint32_t access, struct span *span)
{
    uint8_t *start = reach_has_opening(reach, range->lkey, access)
                         ? opening_find(&reach->opening, range->addr, range->length)
                         : NULL;

    span->size = min_u64(span->size, range->length - offset);
    if (unlikely(!start))
        return reach_look_up(reach, range, offset, access, span);
    span->direct = start + offset;
    return true;
}

/* The same, at `offset` into a scatter list. The offset must be less than the list's size. */
static inline bool reach_resolve_list(struct reach *reach, const struct ibv_sge *sges,
                                      uint32_t offset, uint32_t access, struct span *span)
{
    for (; offset >= sges->length; sges++)
        offset -= sges->length;
    return reach_resolve(reach, sges, offset, access, span);
}

/* Copies a scatter list out of a ring, and returns its size. */
static inline uint64_t sges_load(struct ibv_sge *sges, const struct ibv_sge *shared, uint32_t count)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < count; i++) {
        copy_once(&sges[i], &shared[i], sizeof(*sges));
        size += sges[i].length;
    }
    return size;
}
