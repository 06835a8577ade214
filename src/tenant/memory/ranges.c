#include "tenant/memory/ranges.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/spinlock.h"
#include "tenant/memory/map_lock.h"

/* For the quick test, ranges are counted in each granule of the address space, modulo GRANULES. */
#define GRANULE_BYTES (16 * MIB)
#define GRANULES 16384

static struct spinlock lock;
static struct interval_tree registered, moved;
static struct list changes = {&changes, &changes}, engines = {&engines, &engines};
static _Atomic uint32_t granules[GRANULES];
static _Atomic uint64_t last_serial;
/* Ranges up to this one came from the parent, and are in no tree. */
static uint64_t last_inherited_serial;
_Atomic uint64_t ranges_generation = 1;

/*
 * A copier raises `staged_copiers` and then reads `pauses`, and a pauser does the reverse. Both use
 * sequential consistency, so at least one sees the other.
 */
static _Atomic uint32_t pauses, staged_copiers;

/*
 * Interception is off under the lock. Otherwise a signal handler that unmapped memory would wait
 * for a lock that its own thread holds.
 */
static void take_lock(void)
{
    map_calls_are_own++;
    spin_lock(&lock);
}

static void drop_lock(void)
{
    spin_unlock(&lock);
    map_calls_are_own--;
}

static uint64_t page_of(uint64_t address)
{
    return address >> __builtin_ctz(getpagesize());
}

static uint64_t granule_count(uint64_t start, uint64_t end)
{
    return start < end ? min_u64((end - 1) / GRANULE_BYTES - start / GRANULE_BYTES + 1, GRANULES)
                       : 0;
}

static void count_in_granules(const struct interval *pages, int change)
{
    for (uint64_t i = granule_count(pages->start, pages->end); i-- > 0;)
        granules[(pages->start / GRANULE_BYTES + i) % GRANULES] += change;
}

bool ranges_may_overlap(uint64_t start, uint64_t end)
{
    for (uint64_t i = granule_count(start, end); i-- > 0;) {
        if (atomic_load_explicit(&granules[(start / GRANULE_BYTES + i) % GRANULES],
                                 memory_order_relaxed))
            return true;
    }
    return false;
}

static void add_to_tree(struct interval_tree *tree, struct interval *pages)
{
    interval_tree_add(tree, pages);
    count_in_granules(pages, 1);
}

static void remove_from_tree(struct interval_tree *tree, struct interval *pages)
{
    interval_tree_remove(tree, pages);
    count_in_granules(pages, -1);
}

void ranges_add_engine(struct engine_link *engine)
{
    take_lock();
    engine->interlock->is_paused = pauses != 0;
    list_append(&engines, &engine->link);
    drop_lock();
}

void ranges_remove_engine(struct engine_link *engine)
{
    take_lock();
    list_remove(&engine->link);
    drop_lock();
}

int ranges_add(struct tracked_range *range, uint64_t address, uint64_t size, enum range_kind kind)
{
    uint64_t start = align_down(address, getpagesize());
    uint64_t end = size ? align_up(address + size, getpagesize()) : start;

    *range = (struct tracked_range){.pages = {.start = start, .end = end}, .kind = kind};
    if (kind != RANGE_ON_DEMAND) {
        range->lost = calloc(page_of(end - start) / 64 + 1, sizeof(*range->lost));
        if (!range->lost)
            return -ENOMEM;
    }
    take_lock();
    range->serial = ++last_serial;
    add_to_tree(&registered, &range->pages);
    drop_lock();
    return 0;
}

/* Tells the engine whether it may make kernel copies in the range. */
static void set_staged_only(struct tracked_range *range, bool is_staged_only)
{
    if (!range->interlock || range->is_staged_only == is_staged_only)
        return;
    range->is_staged_only = is_staged_only;
    range->interlock->staged_only[range->handle % STAGED_ONLY_SLOTS] += is_staged_only ? 1 : -1;
}

static void publish(struct tracked_range *range)
{
    set_staged_only(range, range->changes || range->has_lost_pages || range->kind == RANGE_DEVICE);
}

void ranges_bind(struct tracked_range *range, struct kernel_copy_interlock *interlock,
                 uint32_t handle)
{
    take_lock();
    range->interlock = interlock;
    range->handle = handle;
    publish(range);
    drop_lock();
}

void ranges_remove(struct tracked_range *range)
{
    take_lock();
    set_staged_only(range, false);
    if (range->serial > last_inherited_serial)
        remove_from_tree(&registered, &range->pages);
    ranges_generation++;
    drop_lock();
    free((void *)range->lost);
}

void ranges_add_moved(struct interval *pages)
{
    take_lock();
    add_to_tree(&moved, pages);
    drop_lock();
}

void ranges_remove_moved(struct interval *pages)
{
    take_lock();
    remove_from_tree(&moved, pages);
    drop_lock();
}

static bool is_on_demand(const struct interval *pages)
{
    return container_of(pages, struct tracked_range, pages)->kind == RANGE_ON_DEMAND;
}

static bool find(const struct interval_tree *tree, uint64_t *start, uint64_t *end,
                 bool skips_on_demand)
{
    if (!ranges_may_overlap(*start, *end))
        return false;
    take_lock();

    const struct interval *pages = interval_tree_next(tree, *start, *end, NULL);
    while (skips_on_demand && pages && is_on_demand(pages))
        pages = interval_tree_next(tree, *start, *end, pages);
    if (pages) {
        *start = max_u64(*start, pages->start);
        *end = min_u64(*end, pages->end);
    }
    drop_lock();
    return pages;
}

bool ranges_find_registered(uint64_t *start, uint64_t *end)
{
    return find(&registered, start, end, true);
}

bool ranges_overlap_registered(uint64_t start, uint64_t end)
{
    return find(&registered, &start, &end, false);
}

bool ranges_overlap_moved(uint64_t start, uint64_t end)
{
    return find(&moved, &start, &end, false);
}

bool ranges_begin_copies(void)
{
    if (pauses)
        return false;
    map_calls_are_own++; /* Or a signal handler could pause copies, and wait for its own thread. */
    staged_copiers++;
    if (likely(!pauses))
        return true;
    ranges_end_copies();
    return false;
}

void ranges_end_copies(void)
{
    staged_copiers--;
    map_calls_are_own--;
}

/* A discard leaves an on-demand range accessible throughout, so it does not count there. */
static bool is_changing(const struct tracked_range *range, uint64_t start, uint64_t end)
{
    bool is_touched = false;

    take_lock();
    list_for_each (change, &changes, struct map_change, link) {
        const struct page_loss *loss = &change->loss;

        is_touched |= loss->serial >= range->serial && loss->start < end && start < loss->end &&
                      !loss->spares_pinned &&
                      !(loss->spares_shared && range->kind == RANGE_ON_DEMAND);
    }
    drop_lock();
    return is_touched;
}

/* A change marks its lost pages before it ends, so checking changes first leaves no gap. */
bool ranges_allow_copy(const struct tracked_range *range, uint64_t address, uint64_t size)
{
    uint64_t offset = address - range->pages.start;

    if (range->kind == RANGE_ON_DEMAND)
        return true;
    if (!range_fits(offset, size, range->pages.end - range->pages.start) ||
        (unlikely(range->changes) && is_changing(range, address, address + size)))
        return false;
    if (likely(!range->has_lost_pages))
        return true;
    for (uint64_t page = page_of(offset); page <= page_of(offset + size - 1); page++) {
        if (range->lost[page / 64] >> page % 64 & 1)
            return false;
    }
    return true;
}

bool ranges_allow_store(const struct tracked_range *range, uint64_t address, uint64_t size)
{
    if (range->kind != RANGE_ON_DEMAND)
        return ranges_allow_copy(range, address, size);
    return !range->changes || !is_changing(range, address, address + size);
}

bool ranges_is_readable(const struct tracked_range *range)
{
    take_lock();

    bool is_readable = !range->changes && !range->has_lost_pages && !range->may_be_unreadable;
    drop_lock();
    return is_readable;
}

/* Waits until the engine's current kernel copy has ended, or the daemon has died. */
static void await_engine(const struct engine_link *engine)
{
    uint32_t sequence = engine->interlock->sequence;
    struct pollfd daemon = {.fd = engine->socket, .events = POLLRDHUP};

    while (sequence % 2 && engine->interlock->sequence == sequence &&
           syscall(SYS_ppoll, &daemon, 1L, &(struct timespec){0}, NULL, 0L) <= 0)
        sched_yield();
}

void ranges_pause(void)
{
    take_lock();
    pauses++;
    list_for_each (engine, &engines, struct engine_link, link) {
        engine->interlock->is_paused = true;
        await_engine(engine);
    }
    drop_lock();
    while (staged_copiers)
        sched_yield();
}

void ranges_resume(void)
{
    take_lock();
    if (--pauses == 0) {
        list_for_each (engine, &engines, struct engine_link, link)
            engine->interlock->is_paused = false;
    }
    drop_lock();
}

struct page_loss ranges_describe_loss(uint64_t start, uint64_t end)
{
    return (struct page_loss){.start = start, .end = end, .serial = last_serial};
}

/* The next range that the loss affects. `previous` is NULL at first. */
static struct tracked_range *next_affected(const struct page_loss *loss,
                                           const struct tracked_range *previous)
{
    const struct interval *pages = previous ? &previous->pages : NULL;

    while ((pages = interval_tree_next(&registered, loss->start, loss->end, pages))) {
        struct tracked_range *range = container_of(pages, struct tracked_range, pages);

        if (range->serial <= loss->serial &&
            !(loss->spares_shared && range->kind == RANGE_SHARED) &&
            (!loss->spares_pinned || range->kind == RANGE_ON_DEMAND))
            return range;
    }
    return NULL;
}

static void mark_lost(struct tracked_range *range, uint64_t start, uint64_t end)
{
    start = max_u64(start, range->pages.start);
    end = min_u64(end, range->pages.end);
    if (start >= end)
        return;
    for (uint64_t page = page_of(start - range->pages.start),
                  last = page_of(end - 1 - range->pages.start);
         range->lost && page <= last; page = (page | 63) + 1)
        range->lost[page / 64] |=
            (UINT64_MAX << page % 64) & (UINT64_MAX >> (63 - min_u64(last, page | 63) % 64));
    range->has_lost_pages = true;
}

void ranges_begin_change(struct map_change *change, struct page_loss loss)
{
    change->loss = loss;
    list_init(&change->link);
    if (!ranges_may_overlap(loss.start, loss.end))
        return;
    take_lock();
    for (struct tracked_range *range = NULL; (range = next_affected(&loss, range));) {
        if (!list_is_linked(&change->link))
            list_append(&changes, &change->link);
        range->changes++;
        publish(range);
        ranges_generation++;
    }
    drop_lock();
    /* Copies that were allowed before now must end before the call is made. */
    if (list_is_linked(&change->link)) {
        ranges_pause();
        ranges_resume();
    }
}

void ranges_end_change(struct map_change *change, uint64_t lost_start)
{
    if (!list_is_linked(&change->link))
        return;
    take_lock();
    for (struct tracked_range *range = NULL; (range = next_affected(&change->loss, range));) {
        mark_lost(range, max_u64(lost_start, change->loss.start), change->loss.end);
        range->changes--;
        publish(range);
    }
    list_remove(&change->link);
    ranges_generation++;
    drop_lock();
}

void ranges_mark_lost(struct page_loss loss)
{
    struct map_change change;

    ranges_begin_change(&change, loss);
    ranges_end_change(&change, loss.start);
}

void ranges_mark_lost_atomically(bool (*take)(struct page_loss *loss, int argument), int argument)
{
    struct page_loss loss = {0};

    ranges_pause();
    take_lock();
    loss.serial = last_serial;
    ranges_generation++;
    if (take(&loss, argument)) {
        for (struct tracked_range *range = NULL; (range = next_affected(&loss, range));) {
            mark_lost(range, loss.start, loss.end);
            publish(range);
        }
    }
    drop_lock();
    ranges_resume();
}

void ranges_forget_losses(struct tracked_range *range)
{
    take_lock();
    range->has_lost_pages = range->may_be_unreadable = false;
    publish(range);
    ranges_generation++;
    drop_lock();
}

void ranges_note_unreadable(uint64_t start, uint64_t end)
{
    struct page_loss pages = ranges_describe_loss(start, end);

    if (!ranges_may_overlap(start, end))
        return;
    take_lock();
    for (struct tracked_range *range = NULL; (range = next_affected(&pages, range));) {
        range->may_be_unreadable = true;
        ranges_generation++;
    }
    drop_lock();
}

void ranges_reset_in_child(void)
{
    lock = (struct spinlock){0};
    registered = moved = (struct interval_tree){0};
    list_init(&changes);
    list_init(&engines);
    if (last_serial)
        memset((void *)granules, 0, sizeof(granules));
    last_inherited_serial = last_serial;
    pauses = staged_copiers = 0;
}
