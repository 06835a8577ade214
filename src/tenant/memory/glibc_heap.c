#include "tenant/memory/glibc_heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdlib.h>

#include "tenant/memory/map_lock.h"
#include "tenant/memory/proc.h"

/* The two words before every block. This layout has not changed since glibc 2.3. */
struct heap_chunk {
    size_t padding_before; /* If the chunk is a mapping of its own. */
    size_t size_and_flags;
};

#define CHUNK_IS_MAPPING 2
#define CHUNK_IS_IN_THREAD_ARENA 4
#define CHUNK_FLAGS 7

/*
 * A thread's arena is a chain of heaps. Each heap is aligned to its maximum size, and starts with
 * this header.
 */
struct arena_heap {
    void *arena;
    const struct arena_heap *previous;
    size_t size;
};

#define ARENA_HEAP_ALIGNMENT (64 * MIB)
/* One call can empty its block's heap and then trim the heaps before it. */
#define HEAPS_FOLLOWED 4

#define PAGEMAP_IS_IN_USE (UINT64_C(3) << 62) /* Present, or swapped out. */

extern void *__curbrk;

static atomic_bool is_glibc_allocator, knows_thread_arenas;
static move_back_function *move_back;

void glibc_heap_recognize(void (*next_free)(void *block))
{
    const char *tunables = getenv("GLIBC_TUNABLES");
    Dl_info allocator, libc;

    is_glibc_allocator = dladdr((void *)next_free, &allocator) &&
                         dladdr(gnu_get_libc_version(), &libc) &&
                         allocator.dli_fbase == libc.dli_fbase;
    /* This setting changes the heaps' alignment. */
    knows_thread_arenas = !tunables || !strstr(tunables, "glibc.malloc.hugetlb");
}

bool glibc_heap_is_in_use(void)
{
    return is_glibc_allocator;
}

void glibc_heap_start(move_back_function *move_back_pages)
{
    move_back = move_back_pages;
}

/* Discarded pages stay mapped. Moved pages are moved back too, so that the engine unmaps them. */
static void mark_discarded(struct page_loss loss)
{
    int saved_errno = errno;

    ranges_mark_lost(loss);
    if (ranges_overlap_moved(loss.start, loss.end))
        move_back(loss.start, loss.end);
    errno = saved_errno;
}

static long proceed_under_map_lock(const struct map_call *call)
{
    map_lock_shared();

    long result = call->proceed(call->arguments);
    map_unlock_shared();
    return result;
}

/* For a block that is a mapping of its own, which the call may unmap, shrink or move. */
static long in_own_mapping(const struct map_call *call, const struct heap_chunk *chunk)
{
    uint64_t start = (uintptr_t)chunk - chunk->padding_before;
    uint64_t end = (uintptr_t)chunk + (chunk->size_and_flags & ~CHUNK_FLAGS);
    bool frees = call->number == CALL_FREE || !call->arguments[1];
    int saved_errno = errno;
    struct map_change change;

    if (!frees && ranges_overlap_moved(start, end))
        move_back(start, end);
    map_lock_shared();
    ranges_begin_change(&change, ranges_describe_loss(start, end));
    errno = saved_errno;

    uint64_t block = call->proceed(call->arguments);
    saved_errno = errno;
    if (block == call->arguments[0])
        ranges_end_change(&change, (uintptr_t)chunk + (chunk->size_and_flags & ~CHUNK_FLAGS));
    else
        ranges_end_change(&change, frees || block ? start : end);
    map_unlock_shared();
    errno = saved_errno;
    return (long)block;
}

static uint64_t end_of_main_heap(void)
{
    return align_up((uintptr_t)__atomic_load_n(&__curbrk, __ATOMIC_RELAXED), getpagesize());
}

/* The main heap loses pages only at its end, when the program break falls. */
static long in_main_heap(const struct map_call *call)
{
    struct page_loss trimmed = ranges_describe_loss(0, end_of_main_heap());

    map_lock_shared();

    long result = call->proceed(call->arguments);
    trimmed.start = end_of_main_heap();
    if (unlikely(trimmed.start < trimmed.end)) {
        int saved_errno = errno;

        ranges_mark_lost(trimmed);
        errno = saved_errno;
    }
    map_unlock_shared();
    return result;
}

/*
 * A heap's size after the call. An arena's first heap is never unmapped. Any other may have been,
 * so it is read by a system call, and has size zero if it is gone.
 */
static uint64_t size_now(const struct arena_heap *heap, const struct arena_heap *before)
{
    struct arena_heap now = {0};

    if (!before->previous)
        return heap->size;
    proc_read_memory(&now, (uintptr_t)heap, sizeof(now));
    return now.arena == before->arena ? now.size : 0;
}

static long in_thread_arena(const struct map_call *call, const struct heap_chunk *chunk)
{
    const struct arena_heap *heap = (void *)align_down((uintptr_t)chunk, ARENA_HEAP_ALIGNMENT);
    const struct arena_heap *heaps[HEAPS_FOLLOWED];
    struct arena_heap before[HEAPS_FOLLOWED];
    struct page_loss trimmed = ranges_describe_loss(0, 0);
    size_t count = 0;

    for (size_t i = 0; heap && i < HEAPS_FOLLOWED; i++, heap = heap->previous) {
        heaps[count] = heap;
        before[count] = *heap;
        count += ranges_may_overlap((uintptr_t)heap, (uintptr_t)heap + heap->size);
    }
    if (!count)
        return call->proceed(call->arguments);

    long result = proceed_under_map_lock(call);
    while (count--) {
        trimmed.start = (uintptr_t)heaps[count] + size_now(heaps[count], &before[count]);
        trimmed.end = (uintptr_t)heaps[count] + before[count].size;
        if (unlikely(trimmed.start < trimmed.end))
            mark_discarded(trimmed);
    }
    return result;
}

/* The entries of /proc/self/pagemap for a run of registered pages. */
struct heap_snapshot {
    struct heap_snapshot *next;
    struct page_loss pages;
    uint64_t entries[];
};

static struct heap_snapshot *take_snapshot(int pagemap, struct page_loss pages)
{
    size_t size = (pages.end - pages.start) / getpagesize() * sizeof(uint64_t);
    struct heap_snapshot *snapshot = calloc(1, sizeof(*snapshot) + size);

    if (snapshot) {
        snapshot->pages = pages;
        syscall(SYS_pread64, pagemap, snapshot->entries, size,
                pages.start / getpagesize() * sizeof(uint64_t));
    }
    return snapshot;
}

static void mark_missing_pages(int pagemap, const struct heap_snapshot *before)
{
    struct heap_snapshot *after = take_snapshot(pagemap, before->pages);
    struct page_loss run = before->pages;

    run.end = run.start;
    for (size_t i = 0; after && run.end < before->pages.end; i++) {
        bool is_lost =
            (before->entries[i] & PAGEMAP_IS_IN_USE) && !(after->entries[i] & PAGEMAP_IS_IN_USE);

        if (!is_lost)
            mark_discarded(run);
        run.end += getpagesize();
        if (!is_lost)
            run.start = run.end;
    }
    mark_discarded(run);
    free(after);
}

/*
 * malloc_trim() discards the whole pages inside every free chunk. Only a comparison of the page
 * tables before and after shows which pages those were.
 */
static long trim_all_heaps(const struct map_call *call)
{
    int pagemap = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    struct page_loss pages = ranges_describe_loss(0, UINT64_MAX);
    struct heap_snapshot *snapshots = NULL, *snapshot;

    while (pagemap >= 0 && ranges_find_registered(&pages.start, &pages.end) &&
           (snapshot = take_snapshot(pagemap, pages))) {
        snapshot->next = snapshots;
        snapshots = snapshot;
        pages.start = pages.end;
        pages.end = UINT64_MAX;
    }

    long result = in_main_heap(call);
    while ((snapshot = snapshots)) {
        mark_missing_pages(pagemap, snapshot);
        snapshots = snapshot->next;
        free(snapshot);
    }
    if (pagemap >= 0)
        syscall(SYS_close, pagemap);
    return result;
}

long glibc_heap_intercept(const struct map_call *call)
{
    if (call->number == CALL_REALLOC && !call->arguments[0])
        return call->proceed(call->arguments);
    if (unlikely(call->number == CALL_MALLOC_TRIM))
        return trim_all_heaps(call);

    const struct heap_chunk *chunk = (const struct heap_chunk *)call->arguments[0] - 1;
    if (unlikely(chunk->size_and_flags & CHUNK_IS_MAPPING))
        return in_own_mapping(call, chunk);
    if (!(chunk->size_and_flags & CHUNK_IS_IN_THREAD_ARENA))
        return in_main_heap(call);
    return knows_thread_arenas ? in_thread_arena(call, chunk) : proceed_under_map_lock(call);
}
