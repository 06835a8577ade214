/*
 * MR lookup: from a key and an address to the bytes in a QP's own tenant, with a cache of one
 * translation.
 *
 * Only the engine's thread calls these functions. Another thread that changes a region calls
 * engine_sync(), which invalidates every cached translation.
 */
#pragma once

#include "host/nic/memory/mr.h"

/*
 * The mapped part of the region that was used last, so that using the region again takes one range
 * check. A translation is valid until the engine's epoch changes.
 *
 * The translation of an on-demand region has IBV_ACCESS_ON_DEMAND in `access`. It therefore matches
 * only for a caller that asks with that flag, and that calls mr_mapping_is_current() for each use.
 */
struct mr_translation {
    uint8_t *base;
    uint64_t iova, size;
    uint64_t epoch;
    uint32_t key, access;
};

/* Returns NULL unless the translation covers all the bytes. */
static inline uint8_t *mr_translation_find(const struct mr_translation *translation, uint64_t iova,
                                           uint32_t size)
{
    uint64_t offset = iova - translation->iova;

    return range_fits(offset, size, translation->size) ? translation->base + offset : NULL;
}

/* The lookup state of one QP in one role, requester or responder, or of an SRQ. */
struct mr_lookup {
    struct mr_translation translation;
    const struct pd *pd;
    const uint64_t *epoch; /* Points to the engine's epoch. */
    uint32_t qp_number;    /* Zero for an SRQ. */
};

static inline bool mr_lookup_has_cached(const struct mr_lookup *lookup, uint32_t key,
                                        uint32_t access)
{
    const struct mr_translation *translation = &lookup->translation;

    return translation->key == key && translation->access == access &&
           translation->epoch == *lookup->epoch;
}

void mr_lookup_init(struct mr_lookup *lookup, const struct pd *pd, uint32_t qp_number);
bool mr_lookup_resolve_uncached(struct mr_lookup *lookup, const struct ibv_sge *range,
                                uint32_t offset, uint32_t access, struct span *span);

/*
 * Checks the whole of `range`, and finds the run of bytes from `offset` on that are either all
 * mapped or all unmapped. On entry `span->size` is the most that the caller wants. Returns false if
 * the check fails.
 */
static inline bool mr_lookup_resolve(struct mr_lookup *lookup, const struct ibv_sge *range,
                                     uint32_t offset, uint32_t access, struct span *span)
{
    uint8_t *start = mr_lookup_has_cached(lookup, range->lkey, access)
                         ? mr_translation_find(&lookup->translation, range->addr, range->length)
                         : NULL;

    span->size = min_u64(span->size, range->length - offset);
    if (unlikely(!start))
        return mr_lookup_resolve_uncached(lookup, range, offset, access, span);
    span->direct = start + offset;
    return true;
}

/*
 * As mr_lookup_resolve(), at `offset` into a scatter list. The offset must be less than the list's
 * size.
 */
static inline bool mr_lookup_resolve_list(struct mr_lookup *lookup, const struct ibv_sge *sges,
                                          uint32_t offset, uint32_t access, struct span *span)
{
    for (; offset >= sges->length; sges++)
        offset -= sges->length;
    return mr_lookup_resolve(lookup, sges, offset, access, span);
}

/* Copies a scatter list out of a tenant's ring, and returns the list's total length. */
static inline uint64_t mr_lookup_load_sges(struct ibv_sge *sges, const struct ibv_sge *shared,
                                           uint32_t count)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < count; i++) {
        copy_once(&sges[i], &shared[i], sizeof(*sges));
        size += sges[i].length;
    }
    return size;
}
