#include "tenant/fv0/mr/mr_map.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tenant/common/process.h"
#include "tenant/fv0/mr/backing.h"
#include "tenant/memory/intercept.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/userfault.h"

/*
 * Mapping at registration is wasted if it fails, or if the region lives for less than
 * SHORT_LIFE_FACTOR times as long as the mapping took. A token bucket limits this waste to one part
 * in WASTE_FRACTION of elapsed time, with a burst of WASTE_ALLOWANCE_NS.
 */
#define WASTE_ALLOWANCE_NS (10 * MILLISECOND)
#define WASTE_FRACTION 200
#define SHORT_LIFE_FACTOR 20

/* A region with more untouched memory than this is treated as sparse until it proves busy. */
#define MAX_BYTES_ALLOCATED (2 * GIB)

/* MADV_COLLAPSE, of Linux 6.1. */
#define ADVICE_COLLAPSE 25

/* Checking whether pages can be moved back reads every descriptor's name, so it is rate-limited. */
#define RETRY_MOVING_BACK_NS (100 * MILLISECOND)

/*
 * Pages that are moved back while other threads run remain a separate mapping for good. So when the
 * program starts its second thread, only this many of the largest moves are kept. Fewer are kept if
 * userfaultfd will allow a busy region to be moved again later.
 */
#define MAX_MOVES_KEPT (userfault_can_freeze() ? 4U : 12U)

/*
 * A new move merges with an earlier one if their overlap is at least the smaller one's size divided
 * by this ratio, and the earlier one is at most this many times as large.
 */
#define MAX_MERGE_RATIO 4

static uint64_t waste_repaid_ns; /* When the token bucket will be full again. */

static void note_waste(uint64_t cost_ns)
{
    waste_repaid_ns = max_u64(waste_repaid_ns, clock_now_ns()) + cost_ns * WASTE_FRACTION;
}

static bool can_afford_waste(void)
{
    return waste_repaid_ns < clock_now_ns() + WASTE_ALLOWANCE_NS * WASTE_FRACTION;
}

/* The pages that lie wholly inside a region. Only those are moved. */
static struct interval inner_pages(const struct register_mr_request *region)
{
    uint64_t start = align_up(region->address, getpagesize());

    return (struct interval){
        .start = start,
        .end = max_u64(start, align_down(region->address + region->size, getpagesize()))};
}

static uint64_t overlap(const struct backing *backing, uint64_t start, uint64_t end)
{
    start = max_u64(start, backing->extent.start);
    end = min_u64(end, backing->extent.end);
    return end > start ? end - start : 0;
}

/* Whether the backing's file is still mapped wherever the backing overlaps [start, end). */
static bool is_intact(const struct backing *backing, uint64_t start, uint64_t end)
{
    return !maps_find_gap(&backing->extent, &start, &end);
}

/* The backing that holds most of the region, or NULL. */
static struct backing *find_backing(const struct soft_mr *mr)
{
    const struct interval *pages = &mr->range->pages;
    struct backing *best = NULL;
    uint64_t max_count = 0;

    for_each_backing (backing) {
        uint64_t size = overlap(backing, pages->start, pages->end);

        if (size > max_count && is_intact(backing, pages->start, pages->end)) {
            best = backing;
            max_count = size;
        }
    }
    return best;
}

static bool holds_most_of(const struct backing *backing, const struct soft_mr *mr)
{
    uint64_t start = mr->registered.address, size = mr->registered.size;
    struct interval inner = inner_pages(&mr->registered);
    uint64_t covered = backing ? overlap(backing, start, start + size) : 0;

    return covered && covered >= (inner.end - inner.start) / 4 * 3;
}

/*
 * A file that the daemon seals cannot be mapped writable again, so the daemon gets the program's
 * whole mapping at once. Of an unsealed file it gets only the region's part.
 */
static struct backing *use_file(const struct soft_mr *mr, const struct memory_scan *scan,
                                enum unmapped_cause *cause)
{
    const struct mapping *file = &scan->largest;
    bool is_to_be_sealed = !soft_context_of(mr->verbs.context)->is_operator;
    struct file_extent extent = {file->device, file->inode, file->start, file->end, 0};

    if (!is_to_be_sealed) {
        extent.start = max_u64(extent.start, mr->range->pages.start);
        extent.end = min_u64(extent.end, mr->range->pages.end);
    }
    extent.file_offset = file->file_offset + extent.start - file->start;
    return backing_use_file(&extent, is_to_be_sealed, cause);
}

/* A region can use only one backing, so earlier moves that overlap it much join the new move. */
static struct backing *move_pages(const struct soft_mr *mr, enum unmapped_cause *cause)
{
    struct interval inner = inner_pages(&mr->registered), wanted = inner;
    uint64_t size = inner.end - inner.start;

    for_each_backing (backing) {
        struct file_extent extent = backing->extent;
        uint64_t other_size = extent.end - extent.start;

        if (backing->kind != BACKING_MOVED || other_size > MAX_MERGE_RATIO * size ||
            overlap(backing, inner.start, inner.end) * MAX_MERGE_RATIO < min_u64(size, other_size))
            continue;

        bool was_intact = is_intact(backing, extent.start, extent.end);
        if (backing_release(backing) && was_intact) {
            wanted.start = min_u64(wanted.start, extent.start);
            wanted.end = max_u64(wanted.end, extent.end);
        }
    }
    return backing_move_pages(wanted.start, wanted.end,
                              soft_context_of(mr->verbs.context)->is_operator, cause);
}

enum unmapped_cause mr_map_obstacle(const struct soft_context *context,
                                    const struct register_mr_request *asked,
                                    const struct memory_scan *scan)
{
    struct interval inner = inner_pages(asked);

    if (scan->largest.is_shared) {
        bool is_allowed =
            scan->is_offered_memfd || (context->is_operator && !process.stages_all_memory);

        return is_allowed && (scan->largest.protection & PROT_WRITE) ? UNMAPPED_NOT_BUSY
                                                                     : UNMAPPED_SHARED;
    }
    if (process.stages_all_memory || !intercept_is_started())
        return UNMAPPED_SWITCHED_OFF;
    if (inner.start == inner.end)
        return UNMAPPED_PARTIAL_PAGES;
    if (!scan->has_anonymous)
        return UNMAPPED_KIND;
    return userfault_can_freeze() || threads_caller_is_alone() ? UNMAPPED_NOT_BUSY
                                                               : UNMAPPED_THREADS;
}

/* A sealed file cannot be given to the daemon twice, so it is kept while the program maps it. */
static void release_if_unused(struct backing *backing)
{
    if (!backing_has_regions(backing) &&
        (backing->kind != BACKING_SEALED || list_is_empty(&backing->segments) ||
         !is_intact(backing, backing->extent.start, backing->extent.end)))
        backing_release(backing);
}

static bool attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause *cause)
{
    struct backing *former = mr->segment ? mr->segment->backing : NULL;
    struct interval inner = inner_pages(&mr->registered);
    bool holds_all = overlap(backing, inner.start, inner.end) == inner.end - inner.start;

    /* A region that has lost pages must not be given the pages that replaced them. */
    bool is_attached = !mr->range->has_lost_pages &&
                       backing_attach(backing, mr, holds_all ? UNMAPPED_PARTIAL_PAGES : *cause);
    if (!is_attached) {
        *cause = mr->range->has_lost_pages        ? UNMAPPED_REMAPPED
                 : backing->kind == BACKING_MOVED ? UNMAPPED_LIMIT
                                                  : UNMAPPED_SHARED;
        former = backing;
    }
    if (former)
        release_if_unused(former);
    return is_attached;
}

/*
 * Attaches the region to an existing backing or, with `may_add`, to a new one. If neither works,
 * tells the daemon why, for `fairverbs status`.
 */
static void map_region(struct soft_mr *mr, const struct memory_scan *scan, bool may_add)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    enum unmapped_cause cause = mr->range->has_lost_pages
                                    ? UNMAPPED_REMAPPED
                                    : mr_map_obstacle(context, &mr->registered, scan);
    struct backing *backing = find_backing(mr), *added = NULL;
    struct reply reply;

    if (may_add && cause == UNMAPPED_NOT_BUSY && !holds_most_of(backing, mr)) {
        added = scan->largest.is_shared ? use_file(mr, scan, &cause) : move_pages(mr, &cause);
        backing = added ? added : find_backing(mr);
    }
    if (added)
        cause = UNMAPPED_KIND;
    if (!(backing && attach(backing, mr, &cause)) && (mr->segment || cause != mr->registered.cause))
        context_call(context,
                     &(struct request){.type = REQUEST_ATTACH_MR,
                                       .attach_mr = {mr->verbs.handle, NO_HANDLE, cause}},
                     &reply);
    mr->registered.cause = cause;
}

/* Releases the backings that could not be released when their last region went. */
static void release_unused_backings(void)
{
    static uint64_t next_retry_ns;
    bool retries = clock_now_ns() >= next_retry_ns;

    for_each_backing (backing) {
        if (retries || backing->kind != BACKING_MOVED)
            release_if_unused(backing);
    }
    if (retries)
        next_retry_ns = clock_now_ns() + RETRY_MOVING_BACK_NS;
}

/*
 * Whether the region looks like a new buffer pool. A NIC allocates such pages as it pins them, so
 * programs expect no page faults on first use. Allocating them in a memfd costs little more.
 */
static bool is_new_pool(const struct soft_mr *mr, const struct memory_scan *scan)
{
    return scan->untouched_bytes > mr->registered.size / 2 &&
           scan->untouched_bytes <= MAX_BYTES_ALLOCATED &&
           (mr->registered.access & IBV_ACCESS_LOCAL_WRITE) && !process.stages_all_memory;
}

/* A kernel copy pins each page that it touches, and is twice as fast on huge pages. */
static void allocate_pages(const struct soft_mr *mr)
{
    struct interval inner = inner_pages(&mr->registered);

    if (soft_context_of(mr->verbs.context)->has_kernel_copies)
        OWN_CALL(SYS_madvise, inner.start, inner.end - inner.start, ADVICE_COLLAPSE);
    OWN_CALL(SYS_madvise, inner.start, inner.end - inner.start, MADV_POPULATE_WRITE);
}

static bool should_map_eagerly(const struct soft_mr *mr, const struct memory_scan *scan)
{
    if (scan->is_offered_memfd)
        return true;
    return can_afford_waste() && scan->untouched_bytes <= MAX_BYTES_ALLOCATED &&
           (scan->largest.is_shared || is_new_pool(mr, scan) || threads_caller_is_alone());
}

void mr_map_add(struct soft_mr *mr, const struct memory_scan *scan)
{
    bool is_eager = mr->registered.cause == UNMAPPED_NOT_BUSY && should_map_eagerly(mr, scan);

    mr->registered_ns = clock_now_ns();
    if (is_eager || scan->has_moved || scan->largest.is_shared)
        map_region(mr, scan, is_eager);
    mr->mapping_cost_ns = is_eager ? clock_now_ns() - mr->registered_ns : 0;
    if (!mr->segment)
        note_waste(mr->mapping_cost_ns);
    if (!mr->segment && is_new_pool(mr, scan))
        allocate_pages(mr);
    release_unused_backings();
}

/*
 * Lets an on-demand region start afresh from the pages that are at its addresses now. The daemon
 * must drop the old pages before the engine may use a mapping of the region again.
 */
static bool forget_old_pages(struct soft_mr *mr)
{
    struct request request = {
        .type = REQUEST_REREGISTER_MR, .handle = mr->verbs.handle, .register_mr = mr->registered};
    struct reply reply;

    request.register_mr.cause = UNMAPPED_NOT_BUSY;
    request.register_mr.keeps_pages = false;
    if (mr->segment && context_call(soft_context_of(mr->verbs.context), &request, &reply))
        return false;
    mr_map_remove(mr);
    mr->has_no_holes = false;
    ranges_forget_losses(mr->range);
    return true;
}

/* Mapping allocates every page, which must not happen to a large sparse on-demand region. */
static bool may_be_sparse(const struct soft_mr *mr, const struct memory_scan *scan)
{
    return (scan->largest.is_shared ? mr->registered.size : scan->untouched_bytes) >
           MAX_BYTES_ALLOCATED;
}

static void note_no_holes(struct soft_mr *mr, const struct memory_scan *scan)
{
    mr->has_truncatable_file = scan->has_truncatable_file;
    mr->has_no_holes = true;
    ranges_generation++;
}

void mr_map_add_on_demand(struct soft_mr *mr)
{
    const struct register_mr_request *region = &mr->registered;
    struct memory_scan scan;

    mr->has_no_holes = false;
    if (region->size != WHOLE_ADDRESS_SPACE && intercept_is_started() &&
        scan_mappings(region->address, region->size, PROT_READ, &scan) == 0)
        note_no_holes(mr, &scan);
}

/* Scans an on-demand region, and returns whether the engine could follow it by a mapping. */
static bool prepare_on_demand(struct soft_mr *mr, struct memory_scan *scan)
{
    const struct register_mr_request *region = &mr->registered;

    if (!intercept_is_started() || (mr->range->has_lost_pages && !forget_old_pages(mr)) ||
        scan_memory(region->address, region->size, mr_protection(region->access), scan))
        return false;
    note_no_holes(mr, scan);
    return !may_be_sparse(mr, scan);
}

void mr_map_try(struct soft_mr *mr)
{
    struct memory_scan scan;

    if (mr->is_dmabuf || mr->registered.size == WHOLE_ADDRESS_SPACE)
        return;
    /* A range that fails the scan has lost pages, or is no longer readable. */
    if (mr_is_on_demand(mr)
            ? prepare_on_demand(mr, &scan)
            : scan_memory(mr->registered.address, mr->registered.size, PROT_READ, &scan) == 0) {
        /* Matches no cause, so that the daemon is always told the outcome. */
        mr->registered.cause = UNMAPPED_CAUSE_COUNT;
        map_region(mr, &scan, true);
    }
}

void mr_map_if_affordable(struct soft_mr *mr)
{
    uint64_t start_ns = clock_now_ns();

    if (!can_afford_waste())
        return;
    mr_map_try(mr);
    mr->registered_ns = start_ns;
    mr->mapping_cost_ns = clock_now_ns() - start_ns;
    if (!mr->segment)
        note_waste(mr->mapping_cost_ns);
}

void mr_map_remove(struct soft_mr *mr)
{
    if (!mr->segment)
        return;

    struct backing *backing = mr->segment->backing;
    uint64_t start_ns = clock_now_ns();

    backing_detach(mr);
    release_if_unused(backing);
    if (start_ns - mr->registered_ns < SHORT_LIFE_FACTOR * mr->mapping_cost_ns)
        note_waste(mr->mapping_cost_ns + clock_now_ns() - start_ns);
}

void mr_map_close_context(struct soft_context *context)
{
    backing_unmap_from_context(context);
    for_each_backing (backing)
        release_if_unused(backing);
}

void mr_map_move_back(uint64_t start, uint64_t end)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED && overlap(backing, start, end))
            backing_release(backing);
    }
}

/* Returns the smallest move if there are more than MAX_MOVES_KEPT, and otherwise NULL. */
static struct backing *find_surplus_move(void)
{
    struct backing *smallest = NULL;
    uint32_t count = 0;

    for_each_backing (backing) {
        if (backing->kind != BACKING_MOVED)
            continue;
        count++;
        if (!smallest || overlap(backing, 0, UINT64_MAX) < overlap(smallest, 0, UINT64_MAX))
            smallest = backing;
    }
    return count > MAX_MOVES_KEPT ? smallest : NULL;
}

void mr_map_before_second_thread(void)
{
    for (struct backing *backing; (backing = find_surplus_move()) && backing_release(backing);)
        continue;
}

static bool fork_unmapped_regions;

void mr_map_before_fork(void)
{
    for_each_backing (backing) {
        if (backing->kind != BACKING_MOVED)
            continue;
        list_for_each (segment, &backing->segments, struct backing_segment, link) {
            list_for_each (mr, &segment->mrs, struct soft_mr, segment_link)
                fork_unmapped_regions = mr->was_mapped_before_fork = true;
        }
        if (!backing_release(backing))
            pages_before_fork(&backing->pages);
    }
}

/*
 * Only a program with one thread gets its regions mapped again at once. In any other, a region must
 * first prove busy again.
 */
static void remap_after_fork(struct soft_context *context, bool is_alone)
{
    for (uint32_t handle = 0; handle < context->mrs.limit; handle++) {
        struct soft_mr *mr = table_get(&context->mrs, handle);

        if (!mr)
            continue;
        if (mr->was_mapped_before_fork && !mr->segment && is_alone)
            mr_map_try(mr);
        mr->was_mapped_before_fork = false;
    }
}

void mr_map_after_fork_in_parent(void)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED)
            pages_after_fork_in_parent(&backing->pages);
    }
    if (!fork_unmapped_regions)
        return;
    fork_unmapped_regions = false;
    list_for_each (context, &soft_contexts, struct soft_context, link)
        remap_after_fork(context, threads_caller_is_alone());
}
