#include "host/nic/memory/mr.h"

#include <stdlib.h>

#include "abi/queues.h"

/*
 * Costs, in bytes of a staged copy or kernel copy. To map a region, the tenant must move its pages
 * to a shared file. The tenant is asked to do so once the copies have cost as much as the move
 * would, so the total cost is at most twice the optimum.
 */
#define COST_PER_ACCESS (8 * KIB)
#define MOVE_COST_PER_BYTE 16
#define LEAST_MOVE_COST MIB

static struct mr *_Atomic *bucket_of(const struct memory_space *space, uint32_t key)
{
    return &space->keys[key / (KEY_TAG_MASK + 1) % KEY_BUCKETS];
}

struct mr *mr_find(const struct memory_space *space, uint32_t key)
{
    struct mr *mr = *bucket_of(space, key);

    while (mr && ((mr->key ^ key) & ~KEY_TAG_MASK))
        mr = mr->next_in_bucket;
    return mr;
}

/* All 32 bits are random, so that a peer cannot guess one key from another. */
static uint32_t make_key(const struct memory_space *space)
{
    uint32_t key;

    do
        key = arc4random();
    while (key <= KEY_TAG_MASK || key >= ~KEY_TAG_MASK || mr_find(space, key));
    return key;
}

void mr_link(struct memory_space *space, struct mr *mr)
{
    mr->key = make_key(space);
    mr->next_in_bucket = *bucket_of(space, mr->key);
    *bucket_of(space, mr->key) = mr;
}

void mr_unlink(struct memory_space *space, struct mr *mr)
{
    struct mr *_Atomic *link = bucket_of(space, mr->key);

    while (*link != mr)
        link = &(*link)->next_in_bucket;
    *link = mr->next_in_bucket;
}

const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range, uint32_t access)
{
    const struct mr *mr = mr_find(pd->space, range->lkey);

    if (unlikely(!mr || mr->key != range->lkey || mr->pd != pd || (access & ~mr->access) ||
                 (mr->mw_type && !(access & REMOTE_ACCESS)) ||
                 !range_fits(range->addr - mr->iova, range->length, mr->size)))
        return NULL;
    return mr;
}

uint64_t mr_overlap(const struct mr *mr, const struct segment *segment, uint64_t *offset)
{
    uint64_t start = max_u64(mr->address, segment->address);
    uint64_t end = min_u64(mr->address + mr->size, segment->address + segment->size);

    *offset = start - mr->address;
    return end > start ? end - start : 0;
}

void mr_count_bytes(const struct mr *mr, int sign)
{
    struct memory_space *space = mr->pd->space;
    uint64_t offset, mapped = mr->segment ? mr_overlap(mr, mr->segment, &offset) : 0;

    space->tenant->objects.moved_bytes += sign * mapped;
    space->unmapped_bytes[mr->cause] += sign * (region_counted_bytes(mr->size) - mapped);
}

void mr_set_segment(struct mr *mr, struct segment *segment, enum unmapped_cause cause)
{
    mr_count_bytes(mr, -1);
    list_remove(&mr->segment_link);
    if (segment)
        list_append(&segment->mrs, &mr->segment_link);
    if (mr->segment != segment)
        mr->unmapped_cost = mr->reported_cost = 0;
    mr->segment = segment;
    mr->cause = cause;
    mr_count_bytes(mr, 1);
}

static bool may_become_mapped(const struct mr *region)
{
    enum unmapped_cause cause = region->cause;

    return cause == UNMAPPED_NOT_BUSY || cause == UNMAPPED_PINS || cause == UNMAPPED_LIMIT ||
           ((region->access & IBV_ACCESS_ON_DEMAND) && mr_has_changed_pages(region));
}

/*
 * A region is reported again each time its cost doubles, because whatever prevented the move may
 * have gone.
 */
void mr_note_unmapped_access(struct mr *region, uint32_t size)
{
    struct memory_space *space = region->pd->space;
    uint64_t size_bytes = region_counted_bytes(region->size);
    uint64_t cost =
        atomic_load_explicit(&region->unmapped_cost, memory_order_relaxed) + size + COST_PER_ACCESS;
    uint64_t move_cost =
        clamp_u64(MOVE_COST_PER_BYTE * size_bytes, LEAST_MOVE_COST, size_bytes + GIB);

    atomic_store_explicit(&region->unmapped_cost, cost, memory_order_relaxed);
    if (cost < max_u64(move_cost, 2 * region->reported_cost) || !may_become_mapped(region))
        return;
    region->reported_cost = cost;
    space->page->busy_regions[space->busy_regions_posted++ % BUSY_REGION_SLOTS] = region->handle;
    space->page->busy_regions_posted = space->busy_regions_posted;
    staging_wake_context_thread(&space->staging);
}
