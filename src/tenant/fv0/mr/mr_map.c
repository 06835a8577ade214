#include "tenant/fv0/mr/mr_map.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tenant/common/process.h"
#include "tenant/fv0/mr/backing.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/userfault.h"

/*
 * A program with one thread may never call the library again, so its regions are shared as they are
 * registered. That is wasted on a region that is soon deregistered. Such waste may take a small
 * part of the program's time, after a first allowance.
 */
#define WASTE_ALLOWANCE_NS (10 * MILLISECOND)
#define WASTE_FRACTION 200
#define SHORT_LIFE_IN_COSTS 20

/* A region with more untouched memory than this is taken for a sparse one, until it proves busy. */
#define MOST_BYTES_ALLOCATED (2 * GIB)

/* MADV_COLLAPSE, of Linux 6.1. */
#define ADVICE_COLLAPSE 25

/* Finding out whether pages may be moved back by now means reading every descriptor's name. */
#define RETRY_MOVING_BACK_NS (100 * MILLISECOND)

/*
 * Pages that are moved back beside threads stay a mapping of their own. So of the moves that were
 * made with no sign of traffic, only the largest few outlast the program's having one thread. Fewer
 * need to if pages can be moved again beside threads.
 */
#define MOST_MOVES_KEPT (userfault_can_freeze() ? 4U : 12U)

/* A move takes in the moved pages that it overlaps, unless they are this many times as large. */
#define LARGEST_ABSORBED 4

static uint64_t waste_repaid_ns; /* When the program's running will have made up for the waste. */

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
    start = max_u64(start, backing->window.start);
    end = min_u64(end, backing->window.end);
    return end > start ? end - start : 0;
}

static bool is_intact(const struct backing *backing, uint64_t start, uint64_t end)
{
    return !maps_find_gap(&backing->window, &start, &end);
}

/* The backing that holds most of the region, or NULL. */
static struct backing *find_backing(const struct soft_mr *mr)
{
    const struct interval *pages = &mr->range->pages;
    struct backing *best = NULL;
    uint64_t most = 0;

    for_each_backing (backing) {
        uint64_t size = overlap(backing, pages->start, pages->end);

        if (size > most && is_intact(backing, pages->start, pages->end)) {
            best = backing;
            most = size;
        }
    }
    return best;
}

static bool holds_most_of(const struct backing *backing, const struct soft_mr *mr)
{
    uint64_t start = mr->registered.address, size = mr->registered.size;
    struct interval inner = inner_pages(&mr->registered);
    uint64_t held = backing ? overlap(backing, start, start + size) : 0;

    return held && held >= (inner.end - inner.start) / 4 * 3;
}

/* A file that the daemon seals is shared whole, since it can never be mapped again. */
static struct backing *adopt_file(const struct soft_mr *mr, const struct region_survey *survey,
                                  enum unmapped_cause *cause)
{
    const struct mapping *file = &survey->largest;
    bool is_to_be_sealed = !soft_context_of(mr->verbs.context)->is_operators;
    struct file_window window = {file->device, file->inode, file->start, file->end, 0};

    if (!is_to_be_sealed) {
        window.start = max_u64(window.start, mr->range->pages.start);
        window.end = min_u64(window.end, mr->range->pages.end);
    }
    window.file_offset = file->file_offset + window.start - file->start;
    return backing_adopt_file(&window, is_to_be_sealed, cause);
}

/* A region uses one backing, so moved pages that cover much of it become part of the new move. */
static struct backing *move_pages(const struct soft_mr *mr, enum unmapped_cause *cause)
{
    struct interval inner = inner_pages(&mr->registered), wanted = inner;
    uint64_t size = inner.end - inner.start;

    for_each_backing (backing) {
        struct file_window window = backing->window;
        uint64_t other_size = window.end - window.start;

        if (backing->kind != BACKING_MOVED || other_size > LARGEST_ABSORBED * size ||
            overlap(backing, inner.start, inner.end) * LARGEST_ABSORBED < min_u64(size, other_size))
            continue;

        bool was_intact = is_intact(backing, window.start, window.end);
        if (backing_end(backing) && was_intact) {
            wanted.start = min_u64(wanted.start, window.start);
            wanted.end = max_u64(wanted.end, window.end);
        }
    }
    return backing_move_pages(wanted.start, wanted.end,
                              soft_context_of(mr->verbs.context)->is_operators, cause);
}

enum unmapped_cause sharing_obstacle(const struct soft_context *context,
                                     const struct register_mr_request *asked,
                                     const struct region_survey *survey)
{
    struct interval inner = inner_pages(asked);

    if (survey->largest.is_shared) {
        bool is_allowed = survey->is_offered || (context->is_operators && !process.stages_all);

        return is_allowed && (survey->largest.protection & PROT_WRITE) ? UNMAPPED_NOT_BUSY
                                                                       : UNMAPPED_SHARED;
    }
    if (process.stages_all || !process.has_map_hooks)
        return UNMAPPED_SWITCHED_OFF;
    if (inner.start == inner.end)
        return UNMAPPED_PARTIAL_PAGES;
    if (!survey->has_anonymous)
        return UNMAPPED_KIND;
    return userfault_can_freeze() || threads_caller_is_alone() ? UNMAPPED_NOT_BUSY
                                                               : UNMAPPED_THREADS;
}

static void end_if_unused(struct backing *backing)
{
    if (!backing_has_regions(backing) &&
        (backing->kind != BACKING_SEALED || list_is_empty(&backing->shares) ||
         !is_intact(backing, backing->window.start, backing->window.end)))
        backing_end(backing);
}

static bool attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause *cause)
{
    struct backing *former = mr->share ? mr->share->backing : NULL;
    struct interval inner = inner_pages(&mr->registered);
    bool holds_all = overlap(backing, inner.start, inner.end) == inner.end - inner.start;

    /* A key that has lost pages must not be given those that came in their place. */
    bool is_attached = !mr->range->has_lost_pages &&
                       backing_attach(backing, mr, holds_all ? UNMAPPED_PARTIAL_PAGES : *cause);
    if (!is_attached) {
        *cause = mr->range->has_lost_pages        ? UNMAPPED_REMAPPED
                 : backing->kind == BACKING_MOVED ? UNMAPPED_LIMIT
                                                  : UNMAPPED_SHARED;
        former = backing;
    }
    if (former)
        end_if_unused(former);
    return is_attached;
}

/* Uses a backing that is there, or with `may_add` makes one. Tells the daemon how it went. */
static void share(struct soft_mr *mr, const struct region_survey *survey, bool may_add)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    enum unmapped_cause cause = mr->range->has_lost_pages
                                    ? UNMAPPED_REMAPPED
                                    : sharing_obstacle(context, &mr->registered, survey);
    struct backing *backing = find_backing(mr), *added = NULL;
    struct reply reply;

    if (may_add && cause == UNMAPPED_NOT_BUSY && !holds_most_of(backing, mr)) {
        added = survey->largest.is_shared ? adopt_file(mr, survey, &cause) : move_pages(mr, &cause);
        backing = added ? added : find_backing(mr);
    }
    if (added)
        cause = UNMAPPED_KIND;
    if (!(backing && attach(backing, mr, &cause)) && (mr->share || cause != mr->registered.cause))
        context_call(context,
                     &(struct request){.type = REQUEST_ATTACH_MR,
                                       .attach_mr = {mr->verbs.handle, NO_HANDLE, cause}},
                     &reply);
    mr->registered.cause = cause;
}

/* Sealed files stay until the program unmaps them, and moved pages until that is safe. */
static void end_leftovers(void)
{
    static uint64_t next_retry_ns;
    bool retries = clock_now_ns() >= next_retry_ns;

    for_each_backing (backing) {
        if (retries || backing->kind != BACKING_MOVED)
            end_if_unused(backing);
    }
    if (retries)
        next_retry_ns = clock_now_ns() + RETRY_MOVING_BACK_NS;
}

/*
 * A NIC allocates a region's pages as it pins them, so the first pass over a new buffer pool is as
 * fast as any other. Allocating those pages in a memfd instead costs little more.
 */
static bool is_new_pool(const struct soft_mr *mr, const struct region_survey *survey)
{
    return survey->untouched_bytes > mr->registered.size / 2 &&
           survey->untouched_bytes <= MOST_BYTES_ALLOCATED &&
           (mr->registered.access & IBV_ACCESS_LOCAL_WRITE) && !process.stages_all;
}

/* A kernel copy pins each page that it touches, and is twice as fast on huge pages. */
static void allocate_pages(const struct soft_mr *mr)
{
    struct interval inner = inner_pages(&mr->registered);

    if (list_is_linked(&soft_context_of(mr->verbs.context)->engine_link.link))
        OWN_CALL(SYS_madvise, inner.start, inner.end - inner.start, ADVICE_COLLAPSE);
    OWN_CALL(SYS_madvise, inner.start, inner.end - inner.start, MADV_POPULATE_WRITE);
}

static bool is_worth_sharing_at_once(const struct soft_mr *mr, const struct region_survey *survey)
{
    if (survey->is_offered)
        return true;
    return can_afford_waste() && survey->untouched_bytes <= MOST_BYTES_ALLOCATED &&
           (survey->largest.is_shared || is_new_pool(mr, survey) || threads_caller_is_alone());
}

void sharing_add(struct soft_mr *mr, const struct region_survey *survey)
{
    bool is_eager =
        mr->registered.cause == UNMAPPED_NOT_BUSY && is_worth_sharing_at_once(mr, survey);

    mr->registered_ns = clock_now_ns();
    if (is_eager || survey->has_moved || survey->largest.is_shared)
        share(mr, survey, is_eager);
    mr->sharing_cost_ns = is_eager ? clock_now_ns() - mr->registered_ns : 0;
    if (!mr->share)
        note_waste(mr->sharing_cost_ns);
    if (!mr->share && is_new_pool(mr, survey))
        allocate_pages(mr);
    end_leftovers();
}

void sharing_promote(struct soft_mr *mr)
{
    struct region_survey survey;

    /* A range that fails the survey has lost pages, or is no longer readable. */
    if (survey_range(mr->registered.address, mr->registered.size, PROT_READ, &survey) == 0) {
        mr->registered.cause = UNMAPPED_CAUSE_COUNT; /* The daemon's may differ from ours by now. */
        share(mr, &survey, true);
    }
}

void sharing_remove(struct soft_mr *mr)
{
    if (!mr->share)
        return;

    struct backing *backing = mr->share->backing;
    uint64_t start_ns = clock_now_ns();

    backing_detach(mr);
    end_if_unused(backing);
    if (start_ns - mr->registered_ns < SHORT_LIFE_IN_COSTS * mr->sharing_cost_ns)
        note_waste(mr->sharing_cost_ns + clock_now_ns() - start_ns);
}

void sharing_close_context(struct soft_context *context)
{
    backing_leave_context(context);
    for_each_backing (backing)
        end_if_unused(backing);
}

void sharing_move_back(uint64_t start, uint64_t end)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED && overlap(backing, start, end))
            backing_end(backing);
    }
}

/* The smallest move, if there are more than MOST_MOVES_KEPT. Otherwise NULL. */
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
    return count > MOST_MOVES_KEPT ? smallest : NULL;
}

void sharing_before_second_thread(void)
{
    for (struct backing *backing; (backing = find_surplus_move()) && backing_end(backing);)
        continue;
}

static bool has_fork_displaced_regions;

void sharing_before_fork(void)
{
    for_each_backing (backing) {
        if (backing->kind != BACKING_MOVED)
            continue;
        list_for_each (share, &backing->shares, struct file_share, link) {
            list_for_each (mr, &share->mrs, struct soft_mr, share_link)
                has_fork_displaced_regions = mr->was_shared_before_fork = true;
        }
        if (!backing_end(backing))
            pages_before_fork(&backing->pages);
    }
}

/* Beside threads, a region has to prove busy again before the cost of a move is paid again. */
static void share_again(struct soft_context *context, bool is_alone)
{
    for (uint32_t handle = 0; handle < context->mrs.limit; handle++) {
        struct soft_mr *mr = table_get(&context->mrs, handle);

        if (!mr)
            continue;
        if (mr->was_shared_before_fork && !mr->share && is_alone)
            sharing_promote(mr);
        mr->was_shared_before_fork = false;
    }
}

void sharing_after_fork_in_parent(void)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED)
            pages_after_fork_in_parent(&backing->pages);
    }
    if (!has_fork_displaced_regions)
        return;
    has_fork_displaced_regions = false;
    list_for_each (context, &process.contexts, struct soft_context, link)
        share_again(context, threads_caller_is_alone());
}
