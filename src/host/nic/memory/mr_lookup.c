#include "host/nic/memory/mr_lookup.h"

/* What a null region reads, and where its writes go. Nothing writes the first or reads the second.
 */
#define NULL_REGION_SPAN_BYTES (16 * KIB)
static alignas(CACHE_LINE) uint8_t zeros[NULL_REGION_SPAN_BYTES], discarded[NULL_REGION_SPAN_BYTES];

void mr_lookup_init(struct mr_lookup *lookup, const struct pd *pd, uint32_t qp_number)
{
    *lookup =
        (struct mr_lookup){.pd = pd, .epoch = &pd->space->engine->epoch, .qp_number = qp_number};
}

static void cache_translation(struct mr_lookup *lookup, const struct mr *mr, uint32_t access)
{
    const struct mr *region = mr->region ? mr->region : mr;
    const struct segment *segment = atomic_load_explicit(&region->segment, memory_order_acquire);
    struct mr_translation *translation = &lookup->translation;
    uint64_t offset = 0;

    *translation =
        (struct mr_translation){.epoch = *lookup->epoch, .key = mr->key, .access = access};
    if (region->access & IBV_ACCESS_ON_DEMAND) {
        translation->access |= IBV_ACCESS_ON_DEMAND;
        if (!mr_mapping_is_current(region))
            return;
        /* The library drops a changed region's segment before it clears the mark. */
        segment = region->segment;
    }
    translation->size = segment ? mr_overlap(mr, segment, &offset) : 0;
    if (translation->size) {
        translation->base = segment->base + (mr->address + offset - segment->address);
        translation->iova = mr->iova + offset;
    }
}

/*
 * For a strong fence, UCX READs 8 bytes at address zero through a key that only mlx5 gives it. On
 * any other device its release builds send the READ all the same, with the placeholder 0xff. No
 * region has so low a key, so answering with zeros reveals nothing.
 */
static bool is_fence_of_ucx(const struct ibv_sge *range, uint32_t access)
{
    return access == IBV_ACCESS_REMOTE_READ && range->lkey == 0xff && range->addr == 0 &&
           range->length == sizeof(uint64_t);
}

__attribute__((noinline)) bool mr_lookup_resolve_uncached(struct mr_lookup *lookup,
                                                          const struct ibv_sge *range,
                                                          uint32_t offset, uint32_t access,
                                                          struct span *span)
{
    const struct mr *mr = mr_check(lookup->pd, range, access);
    const struct mr_translation *translation = &lookup->translation;
    uint64_t iova = range->addr + offset;

    if (unlikely(!mr) && is_fence_of_ucx(range, access)) {
        span->direct = zeros;
        return true;
    }
    if (!mr || (mr->mw_type == IBV_MW_TYPE_2 && mr->qp_number != lookup->qp_number))
        return false;
    if (unlikely(region_is_null(mr->size, mr->access)) && !mr->mw_type) {
        span->direct = access & IBV_ACCESS_LOCAL_WRITE ? discarded : zeros;
        span->size = min_u64(span->size, NULL_REGION_SPAN_BYTES);
        return true;
    }
    cache_translation(lookup, mr, access);
    span->space = lookup->pd->space;
    span->region = mr->region ? mr->region : (struct mr *)mr;
    span->address = mr->address + (iova - mr->iova);
    span->direct = mr_translation_find(translation, iova, 1);
    if (span->direct)
        span->size = min_u64(span->size, translation->iova + translation->size - iova);
    else if (iova < translation->iova)
        span->size = min_u64(span->size, translation->iova - iova);
    return true;
}
