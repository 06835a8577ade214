#include "tenant/verbs/pages.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/shared_memory.h"
#include "tenant/verbs/process.h"

/* mremap may grow a moved range, and would meet SIGBUS past the end of the file. */
#define SPARSE_TAIL (1024 * GIB)
/* How far from a live frame, or from the thread's control block, a moved page must be. */
#define KEEP_CLEAR (64 * KIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Other allocators rely on MADV_DONTNEED to zero pages, which it does not do to moved ones. */
static bool malloc_is_glibcs(void)
{
    static int answer = -1;
    Dl_info allocator, libc;

    if (answer < 0)
        answer = dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
                 dladdr(gnu_get_libc_version(), &libc) && allocator.dli_fbase == libc.dli_fbase;
    return answer;
}

static bool is_only_thread(const struct process_status *status)
{
    return status->threads == 1 + process.own_threads;
}

bool pages_may_move(void)
{
    struct process_status status;

    if (process.has_hardware || process.move_policy == MOVE_OFF ||
        (process.move_policy == MOVE_AUTO && !malloc_is_glibcs()))
        return false;
    return process_status_read(&status) && is_only_thread(&status) && status.pinned_kib == 0;
}

bool pages_are_movable(const struct mapping *mapping)
{
    return !mapping->is_shared && !mapping->inode && mapping->protection == READ_WRITE &&
           (!*mapping->name || strcmp(mapping->name, "[heap]") == 0 ||
            strncmp(mapping->name, "[anon:", strlen("[anon:")) == 0);
}

/* These are written between the copy and the mapping, so a move would lose those stores. */
static bool holds_live_state(uint64_t address, uint64_t size)
{
    uint64_t frame = (uintptr_t)__builtin_frame_address(0);
    uint64_t written[] = {(uintptr_t)&errno, (uintptr_t)pthread_self(), (uintptr_t)&process};

    for (size_t i = 0; i < ARRAY_SIZE(written); i++) {
        if (written[i] + 4 * KIB - address < size + 4 * KIB)
            return true;
    }
    return frame + KEEP_CLEAR - address < size + 2 * KEEP_CLEAR;
}

/* Until thaw(), no signal handler and none of our threads stores anywhere. */
static void freeze(sigset_t *previous)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, previous);
    pthread_rwlock_wrlock(&process.threads_at_work);
}

static void thaw(const sigset_t *previous)
{
    pthread_rwlock_unlock(&process.threads_at_work);
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}

/* By raw system calls: the pages hold the program's other objects, which no wrapper may inspect. */
static bool transfer_all(long call, int fd, uint64_t address, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        long moved = syscall(call, fd, address + done, size - done, offset + done);

        if (moved <= 0)
            return false;
        done += moved;
    }
    return true;
}

static bool map_over(uint64_t address, uint64_t size, int flags, int fd, uint64_t offset)
{
    return syscall(SYS_mmap, address, size, (long)READ_WRITE, (long)(flags | MAP_FIXED), (long)fd,
                   offset) != -1;
}

static void release(struct moved_pages *moved)
{
    if (moved->spare != MAP_FAILED)
        munmap(moved->spare, getpagesize());
    close(moved->fd);
}

int pages_move(uint64_t address, uint64_t size, struct moved_pages *moved)
{
    struct stat status;
    sigset_t signals;

    if (holds_live_state(address, size))
        return -EBUSY;
    moved->fd = shared_memory_create("fairverbs-moved", size + SPARSE_TAIL);
    if (moved->fd < 0)
        return moved->fd;
    moved->spare = mmap(NULL, getpagesize(), READ_WRITE, MAP_SHARED, moved->fd, 0);

    bool is_moved = false;
    if (moved->spare != MAP_FAILED && fstat(moved->fd, &status) == 0) {
        moved->device = status.st_dev;
        moved->inode = status.st_ino;
        freeze(&signals);
        is_moved = transfer_all(SYS_pwrite64, moved->fd, address, size, 0) &&
                   map_over(address, size, MAP_SHARED | MAP_POPULATE, moved->fd, 0);
        thaw(&signals);
    }
    if (!is_moved) {
        release(moved);
        return -ENOMEM;
    }
    /* A child that skips the fork handlers faults on these pages, and cannot change the parent's.
     */
    madvise((void *)address, size, MADV_DONTFORK);
    return 0;
}

/* With no other thread to see the zeros in between, the pages become plain anonymous ones again. */
static bool restore_alone(const struct moved_pages *moved, const struct mapping *mapping)
{
    uint64_t size = mapping->end - mapping->start;
    sigset_t signals;

    freeze(&signals);
    bool is_restored =
        map_over(mapping->start, size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) &&
        transfer_all(SYS_pread64, moved->fd, mapping->start, size, mapping->file_offset);
    thaw(&signals);
    return is_restored;
}

/* A private mapping of the same file replaces the shared one in one step, so no store is lost. */
static bool restore_beside_threads(const struct moved_pages *moved, const struct mapping *mapping)
{
    uint64_t size = mapping->end - mapping->start;

    if (!map_over(mapping->start, size, MAP_PRIVATE, moved->fd, mapping->file_offset))
        return false;
    if (madvise((void *)mapping->start, size, MADV_POPULATE_WRITE))
        return true;

    /* Every page is now a copy. MADV_DONTNEED would bring back the file's, which must be zeros. */
    uint64_t view_size = mapping->file_offset + size;
    uint8_t *view = mremap(moved->spare, 0, view_size, MREMAP_MAYMOVE);
    if (view != MAP_FAILED) {
        memset(view + mapping->file_offset, 0, size);
        munmap(view, view_size);
    }
    return true;
}

/* By inode: the program may have freed the range, and something else may be at its address. */
static bool find_shared_view(const struct moved_pages *moved, struct mapping *mapping)
{
    struct maps maps;
    bool found = false;

    if (!maps_open(&maps))
        return false;
    while (!found && maps_next(&maps, mapping))
        found = mapping->is_shared && mapping->inode == moved->inode &&
                mapping->device == moved->device && mapping->start != (uintptr_t)moved->spare;
    maps_close(&maps);
    return found;
}

void pages_restore(struct moved_pages *moved)
{
    struct process_status status;
    struct mapping mapping;
    bool is_alone = process_status_read(&status) && is_only_thread(&status);

    while (find_shared_view(moved, &mapping)) {
        uint64_t size = mapping.end - mapping.start;
        bool is_restored =
            is_alone && !holds_live_state(mapping.start, size) && restore_alone(moved, &mapping);

        if (!is_restored && !restore_beside_threads(moved, &mapping))
            break;
        if (mapping.protection != READ_WRITE)
            mprotect((void *)mapping.start, size, mapping.protection);
    }
    release(moved);
}
