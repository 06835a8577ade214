/*
 * Another process cannot map private memory. So a move copies the pages into a memfd, and then puts
 * a shared mapping of the memfd, called a view, at the same addresses with one mremap(). The
 * program must never notice, and five things need care.
 *
 * Stores between the copy and the mremap() would be lost. Signals are blocked, the map lock keeps
 * other threads from changing the map, and ranges_pause() stops the device's copies. If the program
 * has one thread, that thread is the mover, and the library's own threads are paused. If it has
 * more, the pages are frozen: userfaultfd write-protects them, so that a store blocks until the
 * view is in place and then lands in it. With threads and no right to freeze, nothing is moved. The
 * mover's own stack and thread-locals are never moved.
 *
 * The kernel may refer to the old pages. A pinned page stays in use by whatever pinned it, so
 * nothing moves in either direction while pins are possible (pins.h). A shared futex is identified
 * by its page, so a range with a waiter is not moved, and waiters are woken after a move back.
 *
 * The mapping has attributes, such as mlock() and NUMA policy, which are copied to its replacement.
 * Calls that behave differently on shared memory are emulated by intercept.c.
 *
 * Moving back has three methods. With one thread, new anonymous memory replaces the view and is
 * then filled. With a freeze, a filled copy replaces the view. Otherwise a private mapping of the
 * same file replaces it, which loses no store even though other threads keep running.
 *
 * A child of fork() would share moved pages with its parent. So they are moved back before a fork.
 * If they cannot be, the parent copies them to a second memfd, from which the child fills private
 * memory before the program's code runs.
 */
#include "tenant/memory/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "ipc/shared_memory.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/pins.h"
#include "tenant/memory/ranges.h"
#include "tenant/memory/threads.h"
#include "tenant/memory/userfault.h"
#include "tenant/memory/wipe_on_fork.h"

/*
 * The file is this much longer than its pages, as a hole. A raw mremap() may grow a view, and would
 * otherwise meet SIGBUS past the end of the file.
 */
#define SPARSE_TAIL (1024 * GIB)
/* Pages move in steps of this size, which bounds how long stores and the device's copies wait. */
#define STEP_BYTES (16 * MIB)
/* The least distance between a moved page and the mover's stack frame. */
#define STACK_MARGIN (64 * KIB)
#define MAX_STACK_GUARD (64 * KIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE_ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define ADVICE_GUARD_INSTALL 102

/* ---- Steps that both directions take ---- */

/* Whether the range is near memory that the calling thread itself writes during a move. */
static bool holds_live_state(uint64_t start, uint64_t end)
{
    uint64_t frame = (uintptr_t)__builtin_frame_address(0);
    uint64_t written[] = {(uintptr_t)&errno, (uintptr_t)pthread_self(),
                          (uintptr_t)&map_calls_are_own, (uintptr_t)&ranges_generation};

    for (size_t i = 0; i < ARRAY_SIZE(written); i++) {
        if (written[i] + 4 * KIB - start < end - start + 4 * KIB)
            return true;
    }
    return frame + STACK_MARGIN - start < end - start + 2 * STACK_MARGIN;
}

/*
 * Keeps signal handlers, changes to the map and, if `is_alone`, the library's threads out of a
 * move.
 */
struct move_guard {
    sigset_t signals; /* The caller's mask. */
    bool is_alone;    /* No other thread can store, so no freeze is needed. */
};

static void leave_guard(const struct move_guard *guard, bool has_map_lock)
{
    if (has_map_lock)
        map_unlock_exclusive();
    if (guard->is_alone)
        threads_resume_own();
    pthread_sigmask(SIG_SETMASK, &guard->signals, NULL);
}

static bool enter_guard(struct move_guard *guard)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &guard->signals);
    guard->is_alone = threads_caller_is_alone();
    if (guard->is_alone)
        threads_pause_own();
    if (map_try_lock_exclusive())
        return true;
    leave_guard(guard, false);
    return false;
}

/* Returns the address, or zero. */
static uint64_t map(uint64_t address, uint64_t size, int protection, int flags, int fd,
                    uint64_t offset)
{
    long mapped = OWN_CALL(SYS_mmap, address, size, protection, flags | (address ? MAP_FIXED : 0),
                           fd, offset);

    return mapped == -1 ? 0 : mapped;
}

static void unmap(uint64_t address, uint64_t size)
{
    if (address && size)
        OWN_CALL(SYS_munmap, address, size);
}

static bool populate(uint64_t address, uint64_t size)
{
    return OWN_CALL(SYS_madvise, address, size, MADV_POPULATE_WRITE) == 0;
}

/* The mapping at `from` replaces the one at `to`, atomically for every thread. */
static bool replace(uint64_t to, uint64_t from, uint64_t size)
{
    return OWN_CALL(SYS_mremap, from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != -1;
}

/*
 * The kernel copies the bytes, so that a sanitizer does not check accesses to the program's memory.
 */
static bool read_file(int fd, uint64_t offset, uint64_t address, uint64_t size)
{
    for (uint64_t done = 0; done < size;) {
        long count = syscall(SYS_pread64, fd, address + done, size - done, offset + done);

        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

/*
 * A shared futex is identified by file and offset on a view, and by address on anonymous memory. So
 * a move in either direction would separate its waiters from its wakers.
 */
static bool waits_on_shared_futex(const struct blocked_call *call, const struct mapping *range)
{
    return call->number == SYS_futex && !(call->arguments[1] & FUTEX_PRIVATE_FLAG) &&
           call->arguments[0] - range->start < range->end - range->start;
}

/* Without /proc, maps_find_gap() reports every page as a gap. */
static bool can_read_maps(void)
{
    struct maps maps;

    if (!maps_open(&maps))
        return false;
    maps_close(&maps);
    return true;
}

static void close_file(struct moved_pages *moved)
{
    unmap((uintptr_t)moved->spare, getpagesize());
    close(moved->fd);
}

/* ---- Onto a memfd ---- */

static bool is_movable(const struct mapping *mapping, bool may_be_huge)
{
    uint32_t refused = ATTRIBUTE_OTHER | (may_be_huge ? 0 : ATTRIBUTE_HUGETLB);

    return !mapping->is_shared && mapping_seems_anonymous(mapping) &&
           mapping->protection == READ_WRITE && !(mapping->attributes.flags & refused) &&
           !wipe_on_fork_applies(mapping);
}

/* glibc maps a thread's stack above a small guard, and with MAP_STACK, which forbids huge pages. */
static bool looks_like_stack(const struct mapping *mapping, const struct mapping *below)
{
    uint64_t frame = (uintptr_t)__builtin_frame_address(0);

    return (frame >= mapping->start && frame < mapping->end) ||
           (below->end == mapping->start && below->protection == PROT_NONE &&
            below->end - below->start <= MAX_STACK_GUARD &&
            (mapping->attributes.flags & ATTRIBUTE_NOHUGEPAGE));
}

/* The longest run of movable pages that all have the same attributes. It may be empty. */
static struct mapping find_movable_run(uint64_t start, uint64_t end, bool may_be_huge)
{
    struct mapping best = {0}, run = {0}, below = {0};
    struct maps maps;

    if (!maps_open_detailed(&maps))
        return best;
    for (struct mapping mapping; below.end < end && maps_find(&maps, below.end, &mapping);
         below = mapping) {
        uint64_t page_size = mapping.attributes.page_size;
        uint64_t low = max_u64(mapping.start, align_up(start, page_size));
        uint64_t high = min_u64(mapping.end, align_down(end, page_size));

        if (low >= high || !is_movable(&mapping, may_be_huge) || looks_like_stack(&mapping, &below))
            continue;
        if (run.end != low || run.attributes.flags != mapping.attributes.flags)
            run = (struct mapping){
                .start = low,
                .attributes = {.flags = mapping.attributes.flags, .page_size = page_size}};
        run.end = high;
        run.attributes.resident_bytes += mapping.attributes.resident_bytes;
        if (run.end - run.start > best.end - best.start)
            best = run;
    }
    maps_close(&maps);
    return best;
}

/* A move allocates the pages that were never touched, as pinning does. */
static bool fits_in_memory(const struct mapping *pages)
{
    uint64_t size = pages->end - pages->start;
    uint64_t untouched = size - min_u64(size, pages->attributes.resident_bytes);

    return untouched <= (uint64_t)sysconf(_SC_AVPHYS_PAGES) * getpagesize() / 2 || untouched <= GIB;
}

static bool create_file(const struct mapping *pages, struct moved_pages *moved)
{
    bool is_huge = pages->attributes.flags & ATTRIBUTE_HUGETLB;
    unsigned huge_flags = MFD_HUGETLB | __builtin_ctzll(pages->attributes.page_size)
                                            << MAP_HUGE_SHIFT;
    struct stat status;

    *moved = (struct moved_pages){.child_fd = -1};
    moved->fd = shared_memory_create(MOVED_FILE_NAME, pages->end - pages->start + SPARSE_TAIL,
                                     is_huge ? huge_flags : 0);
    if (moved->fd < 0)
        return false;
    if (!is_huge)
        moved->spare = (void *)map(0, getpagesize(), READ_WRITE, MAP_SHARED, moved->fd, 0);
    if (!(is_huge || moved->spare) || fstat(moved->fd, &status)) {
        close_file(moved);
        return false;
    }
    moved->extent =
        (struct file_extent){status.st_dev, status.st_ino, pages->start, pages->start, 0};
    return true;
}

static bool has_futex_waiter(const struct blocked_call *call, void *range)
{
    return waits_on_shared_futex(call, range);
}

/* A raw system call may have changed the step's mappings since they were read. */
static bool is_still_private(const struct mapping *step)
{
    uint64_t covered = step->start;
    struct maps maps;

    if (!maps_open(&maps))
        return false;
    maps_for_each (mapping, &maps, step->start, step->end) {
        if (mapping.start == covered && is_movable(&mapping, false))
            covered = mapping.end;
    }
    maps_close(&maps);
    return covered == step->end;
}

/* Pins and futex waiters are checked after the freeze, because no new ones can appear then. */
static bool copy_and_replace(const struct mapping *step, uint64_t view, bool is_alone,
                             enum unmapped_cause *cause)
{
    uint64_t size = step->end - step->start;

    *cause = UNMAPPED_KIND;
    if (!is_alone && !(userfault_freeze(step->start, step->end) && is_still_private(step)))
        return false;
    *cause = UNMAPPED_PINS;
    if (pins_are_possible() || (!is_alone && threads_any_blocked(has_futex_waiter, (void *)step)))
        return false;
    *cause = UNMAPPED_LIMIT;
    if (!proc_read_memory((void *)view, step->start, size))
        return false;
    if (!is_alone && !userfault_is_still_frozen(step->start, step->end)) {
        *cause = UNMAPPED_REMAPPED;
        return false;
    }
    return replace(step->start, view, size);
}

static bool move_step(const struct mapping *step, int fd, bool is_alone, enum unmapped_cause *cause)
{
    uint64_t size = step->end - step->start;
    struct numa_policy policy = attributes_numa_policy(step->start);
    uint64_t view = map(0, size, READ_WRITE,
                        MAP_SHARED | (attributes_map_flags(&step->attributes) & MAP_NORESERVE), fd,
                        step->file_offset);

    *cause = UNMAPPED_LIMIT;
    if (!view || !populate(view, size) ||
        (!is_alone && OWN_CALL(SYS_madvise, step->start, size, MADV_POPULATE_READ))) {
        unmap(view, size);
        return false;
    }
    if ((step->attributes.flags & ATTRIBUTE_USERFAULT) &&
        !userfault_unwatch(WATCH_REGISTERED, step->start, step->end)) {
        *cause = UNMAPPED_KIND;
        unmap(view, size);
        return false;
    }
    ranges_pause();

    bool is_moved = copy_and_replace(step, view, is_alone, cause);
    if (is_moved)
        attributes_apply(&step->attributes, &policy, step->start, size);
    else
        unmap(view, size);
    if (!is_alone)
        userfault_thaw(step->start, step->end);
    userfault_watch(is_moved ? WATCH_MOVED : WATCH_REGISTERED, step->start, step->end);
    if (*cause == UNMAPPED_REMAPPED)
        ranges_mark_lost(ranges_describe_loss(step->start, step->end));
    ranges_resume();
    return is_moved;
}

static bool move_run(const struct mapping *pages, bool is_alone, struct moved_pages *moved,
                     enum unmapped_cause *cause)
{
    uint64_t step_bytes = max_u64(STEP_BYTES, pages->attributes.page_size);
    struct mapping step = *pages;

    *cause = UNMAPPED_KIND;
    if (pages->start == pages->end || holds_live_state(pages->start, pages->end))
        return false;
    *cause = UNMAPPED_LIMIT;
    if (!fits_in_memory(pages) || !maps_have_room() || !create_file(pages, moved))
        return false;
    for (; step.start < pages->end; moved->extent.end = step.start = step.end) {
        step.end = min_u64(step.start + step_bytes, pages->end);
        step.file_offset = step.start - pages->start;
        if (!move_step(&step, moved->fd, is_alone, cause))
            break;
    }
    if (moved->extent.end == pages->start) {
        close_file(moved);
        return false;
    }
    moved->pages = (struct interval){.start = moved->extent.start, .end = moved->extent.end};
    ranges_add_moved(&moved->pages);
    return true;
}

/* A raw system call raises no event between a view's mremap() and the start of its watch. */
static void mark_unreported_losses(const struct file_extent *extent)
{
    for (uint64_t start = extent->start, end = extent->end;
         can_read_maps() && maps_find_gap(extent, &start, &end); start = end, end = extent->end)
        ranges_mark_lost(ranges_describe_loss(start, end));
}

bool pages_move(uint64_t start, uint64_t end, bool may_be_huge, struct moved_pages *moved,
                enum unmapped_cause *cause)
{
    struct move_guard guard;
    bool is_moved = false;

    *cause = pins_are_possible() ? UNMAPPED_PINS : UNMAPPED_NOT_BUSY;
    if (*cause == UNMAPPED_PINS || !enter_guard(&guard))
        return false;
    *cause = UNMAPPED_THREADS;
    if (guard.is_alone || userfault_can_freeze()) {
        struct mapping pages = find_movable_run(start, end, may_be_huge);

        is_moved = move_run(&pages, guard.is_alone, moved, cause);
    }
    if (is_moved && !guard.is_alone)
        mark_unreported_losses(&moved->extent);
    leave_guard(&guard, true);
    return is_moved;
}

/* ---- Back to private memory ---- */

/* A sanitizer may have poisoned these addresses earlier, and has not seen the raw mmap(). */
__attribute__((no_sanitize_address)) static bool is_all_zero(uint64_t address, uint64_t size)
{
    for (const uint64_t *line = (const uint64_t *)address; size; line += 4, size -= 32) {
        if (line[0] | line[1] | line[2] | line[3])
            return false;
    }
    return true;
}

/* Fills new anonymous memory with a view's bytes. Pages of zeros are left unallocated. */
static bool fill_from_file(uint64_t address, const struct mapping *view, int fd)
{
    uint64_t size = view->end - view->start, page_size = view->attributes.page_size;
    uint64_t bytes = map(0, size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, view->file_offset);
    bool is_filled = true;

    for (uint64_t start = 0, end = 0; is_filled && start < size; start = end += page_size) {
        while (end < size && !(bytes && is_all_zero(bytes + end, page_size)))
            end += page_size;
        is_filled = read_file(fd, view->file_offset + start, address + start, end - start);
    }
    unmap(bytes, size);
    return is_filled;
}

/*
 * Replaces a view by zeroed anonymous memory. The attributes are set before any page is touched, so
 * that the kernel can merge the mapping with its neighbours.
 */
static bool map_anonymous_over(const struct mapping *view, int protection)
{
    uint64_t size = view->end - view->start;
    struct numa_policy policy = attributes_numa_policy(view->start);

    if (!map(view->start, size, protection,
             PRIVATE_ANONYMOUS | attributes_map_flags(&view->attributes), -1, 0))
        return false;
    userfault_watch(WATCH_REGISTERED, view->start, view->end);
    attributes_apply(&view->attributes, &policy, view->start, size);
    wipe_on_fork_pass_to_kernel(view);
    return true;
}

static void restore_protection(uint64_t address, uint64_t size, const struct mapping *view)
{
    if (view->protection != READ_WRITE)
        OWN_CALL(SYS_mprotect, address, size, view->protection);
}

/* With one thread, nothing can see the zeros before they are overwritten. */
static bool move_back_alone(const struct mapping *view, int fd)
{
    uint64_t size = view->end - view->start;

    if (!map_anonymous_over(view, READ_WRITE))
        return false;
    fill_from_file(view->start, view, fd);
    restore_protection(view->start, size, view);
    return true;
}

/* A raw system call may have put something else in the view's place since it was found. */
static bool is_still_view(const struct mapping *view)
{
    struct file_extent extent = {view->device, view->inode, view->start, view->end,
                                 view->file_offset};
    uint64_t start = view->start, end = view->end;

    return !maps_find_gap(&extent, &start, &end);
}

static bool move_back_frozen(const struct mapping *view, int fd)
{
    uint64_t size = view->end - view->start;
    struct numa_policy policy = attributes_numa_policy(view->start);
    uint64_t copy = map(0, size, READ_WRITE,
                        PRIVATE_ANONYMOUS | attributes_map_flags(&view->attributes), -1, 0);
    bool is_moved = copy && userfault_freeze(view->start, view->end) && is_still_view(view) &&
                    !pins_are_possible() && fill_from_file(copy, view, fd);

    if (is_moved) {
        restore_protection(copy, size, view);
        is_moved =
            userfault_is_still_frozen(view->start, view->end) && replace(view->start, copy, size);
    }
    if (is_moved) {
        attributes_apply(&view->attributes, &policy, view->start, size);
        wipe_on_fork_pass_to_kernel(view);
    } else {
        unmap(copy, size);
    }
    userfault_thaw(view->start, view->end);
    return is_moved;
}

/* Punching a hole fails on a sealed file, which is then zeroed through a duplicate of `spare`. */
static void zero_file(const struct moved_pages *moved, uint64_t offset, uint64_t size)
{
    if (fallocate(moved->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)size) == 0)
        return;

    long view = OWN_CALL(SYS_mremap, (uintptr_t)moved->spare, 0, offset + size, MREMAP_MAYMOVE);
    if (view != -1) {
        memset((uint8_t *)view + offset, 0, size);
        unmap(view, offset + size);
    }
}

/*
 * With threads and no freeze, a private mapping of the same file replaces the view, which loses no
 * store. Every page is then copied on write. The file is zeroed afterwards, because MADV_DONTNEED
 * would bring its pages back, and the program expects zeros.
 */
static bool move_back_by_private_mapping(const struct mapping *view,
                                         const struct moved_pages *moved)
{
    uint64_t size = view->end - view->start;
    struct numa_policy policy = attributes_numa_policy(view->start);

    if (!is_still_view(view) ||
        !map(view->start, size, view->protection | READ_WRITE,
             MAP_PRIVATE | (attributes_map_flags(&view->attributes) & MAP_NORESERVE), moved->fd,
             view->file_offset))
        return false;
    if (populate(view->start, size))
        zero_file(moved, view->file_offset, size);
    restore_protection(view->start, size, view);
    attributes_apply(&view->attributes, &policy, view->start, size);
    return true;
}

struct old_view {
    const struct mapping *view;
    int fd;
};

/* Wakes a thread that began its wait on the file's page, which later wake-ups would miss. */
static bool wake_futex_waiter(const struct blocked_call *call, void *argument)
{
    const struct old_view *old = argument;
    uint64_t page_size = old->view->attributes.page_size;
    uint64_t offset = call->arguments[0] - old->view->start + old->view->file_offset;
    uint64_t page =
        waits_on_shared_futex(call, old->view)
            ? map(0, page_size, PROT_READ, MAP_SHARED, old->fd, align_down(offset, page_size))
            : 0;

    if (page)
        syscall(SYS_futex, page + offset % page_size, (long)FUTEX_WAKE, (long)INT32_MAX);
    unmap(page, page_size);
    return false;
}

static bool move_back_view(const struct mapping *view, const struct moved_pages *moved,
                           bool is_alone)
{
    bool is_live = holds_live_state(view->start, view->end);
    bool freezes = !is_alone && !is_live && userfault_can_freeze();
    bool is_moved;

    if (!freezes && pins_are_possible())
        return false;
    userfault_unwatch(WATCH_MOVED, view->start, view->end);
    ranges_pause();
    if (is_alone && !is_live)
        is_moved = move_back_alone(view, moved->fd);
    else if (freezes)
        is_moved = move_back_frozen(view, moved->fd);
    else
        is_moved = move_back_by_private_mapping(view, moved);
    userfault_watch(is_moved ? WATCH_REGISTERED : WATCH_MOVED, view->start, view->end);
    ranges_resume();
    if (is_moved && !is_alone)
        threads_any_blocked(wake_futex_waiter, &(struct old_view){view, moved->fd});
    return is_moved;
}

/* Views are found by inode: the program may have put something else at their addresses. */
static bool is_view(const struct mapping *mapping, const struct moved_pages *moved)
{
    return mapping_shares_file(mapping, &moved->extent) &&
           mapping->start != (uintptr_t)moved->spare;
}

static bool move_back_views(const struct moved_pages *moved, bool is_alone)
{
    uint64_t gap_start = 0, gap_end = UINT64_MAX;
    /* Search the whole map only if part of the file has left its original addresses. */
    uint64_t last =
        maps_find_gap(&moved->extent, &gap_start, &gap_end) ? UINT64_MAX : moved->extent.end;
    struct maps maps;
    bool is_moved = true;

    if (!maps_open_detailed(&maps))
        return false;
    for (struct mapping mapping = {0};
         is_moved && mapping.end < last && maps_find(&maps, mapping.end, &mapping);)
        is_moved = !is_view(&mapping, moved) || move_back_view(&mapping, moved, is_alone);
    maps_close(&maps);
    return is_moved;
}

bool pages_must_stay_moved(const struct moved_pages *moved)
{
    uint64_t gap_start = 0, gap_end = UINT64_MAX;

    if (!can_read_maps())
        return true;

    bool is_unmapped = maps_find_gap(&moved->extent, &gap_start, &gap_end) &&
                       gap_start == moved->extent.start && gap_end == moved->extent.end;

    return !is_unmapped && pins_are_possible();
}

bool pages_move_back(struct moved_pages *moved)
{
    struct move_guard guard;

    if (!enter_guard(&guard))
        return false;

    bool is_moved = move_back_views(moved, guard.is_alone);
    if (is_moved) {
        ranges_remove_moved(&moved->pages);
        close_file(moved);
    }
    leave_guard(&guard, true);
    return is_moved;
}

/* ---- While pages stay moved ---- */

void pages_before_fork(struct moved_pages *moved)
{
    uint64_t size = moved->extent.end - moved->extent.start;

    moved->child_fd = shared_memory_create(MOVED_FILE_NAME, size + SPARSE_TAIL, 0);

    uint64_t view = map(0, size, READ_WRITE, MAP_SHARED, moved->child_fd, 0);
    if (!view || !read_file(moved->fd, 0, view, size))
        pages_after_fork_in_parent(moved);
    unmap(view, size);
}

void pages_after_fork_in_parent(struct moved_pages *moved)
{
    if (moved->child_fd >= 0)
        close(moved->child_fd);
    moved->child_fd = -1;
}

/* `*shared` may itself lie in pages that the parent shares, so it is copied and never written. */
void pages_after_fork_in_child(const struct moved_pages *shared)
{
    struct moved_pages moved = *shared;
    struct maps maps;

    if (maps_open_detailed(&maps)) {
        maps_for_each (mapping, &maps, 0, UINT64_MAX) {
            if (is_view(&mapping, &moved))
                move_back_alone(&mapping, moved.child_fd >= 0 ? moved.child_fd : moved.fd);
        }
        maps_close(&maps);
    }
    pages_after_fork_in_parent(&moved);
    close_file(&moved);
}

bool pages_advice_discards(int advice)
{
    return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED ||
           advice == ADVICE_GUARD_INSTALL;
}

/* The engine keeps the old pages, as a NIC would. Like the kernel, stop at a locked mapping. */
void pages_discard(uint64_t address, uint64_t size, int advice)
{
    uint64_t end = align_up(address + size, getpagesize());
    struct maps maps;

    if (address % getpagesize() || !maps_open_detailed(&maps))
        return;
    maps_for_each (mapping, &maps, address, end) {
        if ((mapping.attributes.flags & ATTRIBUTE_LOCKED) && advice != MADV_DONTNEED_LOCKED)
            break;
        if (mapping.is_shared && mapping_is_of_moved_pages(&mapping)) {
            userfault_unwatch(WATCH_MOVED, mapping.start, mapping.end);
            map_anonymous_over(&mapping, mapping.protection);
        }
    }
    maps_close(&maps);
}
