#include "tenant/memory/intercept.h"

#include <errno.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "tenant/memory/glibc_heap.h"
#include "tenant/memory/map_lock.h"
#include "tenant/memory/pages.h"
#include "tenant/memory/remap.h"
#include "tenant/memory/userfault.h"
#include "tenant/memory/wipe_on_fork.h"

#define NOTHING_LOST UINT64_MAX

static atomic_bool is_prepared;
static struct map_hooks *_Atomic hooks;
static bool is_started;
static struct map_observer observer;
static move_back_function *move_back;
static pthread_key_t stack_key;
static HOOK_THREAD_LOCAL int call_errno; /* The errno that the program is to see. */

static long proceed(const struct map_call *call)
{
    errno = call_errno;

    long result = call->proceed(call->arguments);
    call_errno = errno;
    return result;
}

static struct page_loss loss_of(uint64_t address, uint64_t size)
{
    return ranges_describe_loss(address, align_up(address + size, getpagesize()));
}

/* Makes a call that, if it succeeds, unmaps or replaces the pages of `loss`. */
static long replace_pages(const struct map_call *call, struct page_loss loss)
{
    struct map_change change;

    ranges_begin_change(&change, loss);

    long result = proceed(call);
    ranges_end_change(&change, result == -1 ? NOTHING_LOST : loss.start);
    return result;
}

/*
 * If a new mapping overlaps a region, an earlier call that passed no hook must have unmapped those
 * pages.
 */
static long note_new_mapping(long address, uint64_t size)
{
    if (address != -1)
        ranges_mark_lost(loss_of(address, size));
    return address;
}

static long intercept_mmap(const struct map_call *call)
{
    const unsigned long *a = call->arguments;

    if ((a[3] & MAP_FIXED) && !(a[3] & MAP_FIXED_NOREPLACE))
        return replace_pages(call, loss_of(a[0], a[1]));
    return note_new_mapping(proceed(call), a[1]);
}

static long intercept_mremap(const struct map_call *call)
{
    const unsigned long *a = call->arguments;
    bool must_move = a[3] & (MREMAP_FIXED | MREMAP_DONTUNMAP);
    bool may_move = must_move || ((a[3] & MREMAP_MAYMOVE) && a[2] > a[1]);
    uint64_t new_end = loss_of(a[0], a[2]).end;
    struct page_loss old = loss_of(a[0], a[1]);
    struct map_change source, target;

    if (!may_move)
        old.start = new_end;
    ranges_begin_change(&source, old);
    ranges_begin_change(&target, loss_of(a[4], a[3] & MREMAP_FIXED ? a[2] : 0));

    int earlier_errno = call_errno;
    long result = proceed(call);
    /* The library may have split what the program knows as one mapping. */
    if (result == -1 && call_errno == EFAULT && a[1]) {
        result = remap_in_pieces(a);
        call_errno = result == -1 ? errno : earlier_errno;
    }

    bool has_moved = result != -1 && (uint64_t)result != a[0];
    ranges_end_change(&target, has_moved ? a[4] : NOTHING_LOST);
    ranges_end_change(&source, has_moved ? a[0] : result == -1 ? NOTHING_LOST : new_end);
    if (has_moved)
        note_new_mapping(result, a[2]);
    else if (result != -1 && new_end > old.end)
        note_new_mapping((long)old.end, new_end - old.end);
    return result;
}

static bool holds_moved_pages(struct page_loss pages)
{
    bool has_moved_pages;

    return remap_range_is_anonymous(pages.start, pages.end, &has_moved_pages) && has_moved_pages;
}

/*
 * MADV_FREE is allowed to do nothing, and does nothing to the pages that a NIC has pinned. So it is
 * ignored on registered pages, and on moved pages, where the kernel would refuse it.
 */
static long advise_free(const struct map_call *call, struct page_loss pages)
{
    int earlier_errno = call_errno;
    struct page_loss pinned = pages;
    bool has_moved_pages;

    if (ranges_find_registered(&pinned.start, &pinned.end) &&
        remap_range_is_anonymous(pages.start, pages.end, &has_moved_pages))
        return 0;

    long result = proceed(call);
    if (result == 0 || call_errno != EINVAL || !holds_moved_pages(pages))
        return result;
    call_errno = earlier_errno;
    return 0;
}

static long succeed_if(bool condition)
{
    if (!condition)
        call_errno = EINVAL;
    return condition ? 0 : -1;
}

static long intercept_madvise(const struct map_call *call)
{
    const unsigned long *a = call->arguments;
    struct page_loss pages = loss_of(a[0], a[1]);
    int advice = (int)a[2];
    struct map_change change;

    if (a[0] % getpagesize())
        return proceed(call);
    if (advice == MADV_FREE)
        return advise_free(call, pages);
    /* MADV_REMOVE fails on private memory, so it must fail on moved pages too. */
    if (advice == MADV_REMOVE)
        return holds_moved_pages(pages) ? succeed_if(false) : replace_pages(call, pages);
    if ((advice == MADV_WIPEONFORK || advice == MADV_KEEPONFORK) && holds_moved_pages(pages))
        return succeed_if(wipe_on_fork_advise(pages.start, pages.end, advice == MADV_WIPEONFORK));
    if (!pages_advice_discards(advice))
        return proceed(call);
    pages.spares_shared = true;
    ranges_begin_change(&change, pages);
    if (ranges_overlap_moved(pages.start, pages.end))
        pages_discard(a[0], a[1], advice);

    /* With a hole in the range the call fails, but discards the rest. */
    long result = proceed(call);
    ranges_end_change(&change, result == 0 || call_errno == ENOMEM ? pages.start : NOTHING_LOST);
    return result;
}

static long intercept_mprotect(const struct map_call *call)
{
    const unsigned long *a = call->arguments;

    if (!(a[2] & PROT_READ) || call->number == SYS_pkey_mprotect)
        ranges_note_unreadable(a[0], a[0] + a[1]);
    if ((a[2] & PROT_WRITE) || !ranges_overlap_registered(a[0], a[0] + a[1]))
        return proceed(call);

    /*
     * A staged atomic checks that its word is writable and then stores to it. Pause copies, so that
     * write access is not removed between the two steps.
     */
    ranges_pause();

    /* The engine's mapping of an on-demand region must not outlast the program's permission. */
    struct page_loss pages = loss_of(a[0], a[1]);
    pages.spares_pinned = true;

    long result = replace_pages(call, pages);
    ranges_resume();
    return result;
}

/* One range of a process_madvise(). It is empty if the iovec cannot be read. */
static struct page_loss advised_range(const struct map_call *call, uint64_t index)
{
    struct iovec range = {0};

    proc_read_memory(&range, call->arguments[1] + index * sizeof(range), sizeof(range));
    return loss_of((uintptr_t)range.iov_base, range.iov_len);
}

/*
 * How many ranges the call may discard. The kernel accepts such advice only for the caller's own
 * memory, so the target process need not be checked.
 */
static uint64_t count_discarded_ranges(const struct map_call *call)
{
    int advice = (int)call->arguments[3];

    return pages_advice_discards(advice) || advice == MADV_FREE || advice == MADV_REMOVE
               ? min_u64(call->arguments[2], IOV_MAX)
               : 0;
}

static long intercept_process_madvise(const struct map_call *call)
{
    long result = proceed(call);

    for (uint64_t i = 0; result > 0 && i < count_discarded_ranges(call); i++) {
        struct page_loss pages = advised_range(call, i);

        pages.spares_shared = call->arguments[3] != MADV_REMOVE;
        ranges_mark_lost(pages);
    }
    return result;
}

static long intercept_brk(const struct map_call *call)
{
    struct page_loss heap = ranges_describe_loss(0, align_up(OWN_CALL(SYS_brk, 0), getpagesize()));
    long result = proceed(call);

    heap.start = align_up(OWN_CALL(SYS_brk, 0), getpagesize());
    ranges_mark_lost(heap);
    return result;
}

static long intercept_shmat(const struct map_call *call)
{
    const unsigned long *a = call->arguments;
    struct shmid_ds segment;
    uint64_t size = shmctl((int)a[0], IPC_STAT, &segment) ? 0 : segment.shm_segsz;

    if (a[2] & SHM_REMAP)
        return replace_pages(call, loss_of(align_down(a[1], getpagesize()), size));
    return note_new_mapping(proceed(call), size);
}

static long intercept_shmdt(const struct map_call *call)
{
    struct file_extent segment = {.start = call->arguments[0], .end = call->arguments[0]};
    struct maps maps;

    if (maps_open(&maps)) {
        maps_for_each (mapping, &maps, segment.start, UINT64_MAX) {
            if (mapping.start == segment.start) {
                segment.device = mapping.device;
                segment.inode = mapping.inode;
            }
            if (mapping.start != segment.end || !mapping_shares_file(&mapping, &segment))
                break;
            segment.end = mapping.end;
        }
        maps_close(&maps);
    }
    return replace_pages(call, ranges_describe_loss(segment.start, segment.end));
}

/*
 * The dynamic loader unmaps by raw system calls, so the map is searched for holes afterwards. The
 * search holds the map lock, because /proc can show the pages of a move as a hole for an instant.
 */
static long intercept_dlclose(const struct map_call *call)
{
    struct page_loss hole = ranges_describe_loss(0, 0);
    long result = proceed(call);
    struct maps maps;

    if (!maps_open(&maps))
        return result;
    map_lock_shared();
    maps_for_each (mapping, &maps, 0, UINT64_MAX) {
        hole.end = mapping.start;
        ranges_mark_lost(hole);
        hole.start = mapping.end;
    }
    map_unlock_shared();
    maps_close(&maps);
    return result;
}

/* The range that the program is registering with a userfaultfd of its own. */
static struct page_loss range_for_userfaultfd(const struct map_call *call)
{
    struct uffdio_range range = {0};

    proc_read_memory(&range, call->arguments[2], sizeof(range));
    return loss_of(range.start, range.len);
}

static void move_back_if_moved(struct page_loss pages)
{
    if (ranges_overlap_moved(pages.start, pages.end))
        move_back(pages.start, pages.end);
}

/*
 * Moves pages back before a call that would behave differently on shared memory. Also stops
 * watching a range that the program wants for its own userfaultfd.
 */
static void prepare(const struct map_call *call)
{
    const unsigned long *a = call->arguments;
    struct page_loss pages = {0};

    if (call->number == SYS_ioctl)
        pages = range_for_userfaultfd(call);
    else if ((call->number == SYS_mremap && (a[2] > a[1] || (a[3] & ~MREMAP_MAYMOVE) || !a[1])) ||
             call->number == SYS_pkey_mprotect ||
             (call->number == SYS_madvise && a[2] == MADV_MERGEABLE))
        pages = loss_of(a[0], max_u64(a[1], 1));
    move_back_if_moved(pages);
    for (uint64_t i = 0; call->number == SYS_process_madvise && i < count_discarded_ranges(call);
         i++)
        move_back_if_moved(advised_range(call, i));
    if (call->number == SYS_ioctl) {
        userfault_unwatch(WATCH_REGISTERED, pages.start, pages.end);
        userfault_unwatch(WATCH_MOVED, pages.start, pages.end);
    }
}

static long dispatch(const struct map_call *call)
{
    switch (call->number) {
    case SYS_mmap:
        return intercept_mmap(call);
    case SYS_process_madvise:
        return intercept_process_madvise(call);
    case SYS_munmap:
    case SYS_remap_file_pages:
        return replace_pages(call, loss_of(call->arguments[0], call->arguments[1]));
    case SYS_mremap:
        return intercept_mremap(call);
    case SYS_madvise:
        return intercept_madvise(call);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        return intercept_mprotect(call);
    case SYS_brk:
        return intercept_brk(call);
    case SYS_shmat:
        return intercept_shmat(call);
    case SYS_shmdt:
        return intercept_shmdt(call);
    default: /* The call only sets an attribute, so holding the map lock is enough. */
        return proceed(call);
    }
}

static long intercept(const struct map_call *call)
{
    long result;

    if (unlikely(map_calls_are_own))
        return call->proceed(call->arguments);
    if (map_call_is_of_allocator(call))
        return glibc_heap_intercept(call);

    int outer_errno = call_errno; /* Calls can nest. */
    call_errno = errno;
    if (call->number == CALL_DLCLOSE) {
        result = intercept_dlclose(call);
    } else {
        prepare(call);
        map_lock_shared();
        result = dispatch(call);
        map_unlock_shared();
    }
    errno = call_errno;
    call_errno = outer_errno;
    return result;
}

static void mark_stack_lost(void *unused)
{
    pthread_attr_t attributes;
    size_t size;
    void *stack;

    (void)unused;
    if (pthread_getattr_np(pthread_self(), &attributes))
        return;
    if (pthread_attr_getstack(&attributes, &stack, &size) == 0)
        ranges_mark_lost(ranges_describe_loss((uintptr_t)stack, (uintptr_t)stack + size));
    pthread_attr_destroy(&attributes);
}

void intercept_thread_exit(void)
{
    if (is_started && gettid() != getpid())
        pthread_setspecific(stack_key, &stack_key);
}

/* Two threads may both run this the first time. They store the same values. */
void intercept_prepare(void)
{
    if (is_prepared)
        return;

    struct map_hooks *found = NULL;
    if (ioctl(-1, MAP_HOOKS_REQUEST, &found) == 0 && found)
        glibc_heap_recognize(found->next_free);
    hooks = found;
    is_prepared = true;
}

void intercept_set_handlers(const struct map_observer *handlers,
                            move_back_function *move_back_pages)
{
    observer = *handlers;
    move_back = move_back_pages;
}

void intercept_start(void)
{
    if (is_started || !hooks || !move_back || pthread_key_create(&stack_key, mark_stack_lost))
        return;
    is_started = true;
    glibc_heap_start(move_back);
    observer.observes_allocator = glibc_heap_is_in_use();
    observer.intercept = intercept;
    atomic_store_explicit(&hooks->observer, &observer, memory_order_release);
}

bool intercept_is_started(void)
{
    return is_started;
}
