#include "host/nic/memory/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* One mapping in the daemon, which several segments may share. */
struct file_view {
    struct list link;
    uint8_t *base;
    uint64_t size, file_offset;
    uint64_t page_size; /* Zero if the file is sealed. */
    dev_t device;
    ino_t inode;
    pid_t process;
    uint32_t users;
};

/*
 * Protects `views` and each view's `users`. No thread touches a tenant's memory, or waits for a
 * tenant, while it holds this lock. So the SIGBUS handler can take the lock.
 */
static pthread_mutex_t views_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list views = {&views, &views};

/*
 * Handles SIGBUS. An operator's program may truncate a file that the daemon has mapped. A real NIC
 * would go on using its pinned pages, which the program can no longer see. To the same effect, map
 * a private page of zeros over the lost page.
 */
static void replace_truncated_page(int number, siginfo_t *info, void *unused)
{
    bool is_replaced = false;

    (void)unused;
    pthread_mutex_lock(&views_lock);
    list_for_each (view, &views, struct file_view, link) {
        uint64_t offset = (uintptr_t)info->si_addr - (uintptr_t)view->base;

        if (view->page_size && offset < view->size)
            is_replaced = mmap(view->base + align_down(offset, view->page_size), view->page_size,
                               PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                               0) != MAP_FAILED;
    }
    pthread_mutex_unlock(&views_lock);
    if (!is_replaced) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

/*
 * Ask for the seals first, because the other calls could block on a file system that the tenant
 * serves.
 */
static bool is_plain_memfd(int fd)
{
    struct statfs system;

    /* A hugetlb memfd takes seals too, but faults when no huge page is left. */
    return fcntl(fd, F_GET_SEALS) >= 0 && fstatfs(fd, &system) == 0 &&
           system.f_type == TMPFS_MAGIC && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

/* After this the file cannot shrink or have holes punched, and existing mappings stay writable. */
static bool seal(int fd)
{
    return fcntl(fd, F_ADD_SEALS,
                 F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) == 0;
}

/*
 * The tenant must allocate the pages, so that they are charged to the tenant and not to the daemon.
 */
static bool is_filled(int fd, const struct file_view *view)
{
    struct stat status;

    return fstat(fd, &status) == 0 && range_fits(view->file_offset, view->size, status.st_size) &&
           lseek(fd, (off_t)view->file_offset, SEEK_HOLE) >=
               (off_t)(view->file_offset + view->size);
}

/*
 * Accepts only a file in memory, because writing to any other file could make the engine wait for a
 * disk.
 */
static int reopen_unsealed(int fd, struct file_view *view)
{
    struct statfs system;
    struct stat status;
    char path[32];

    if (fstatfs(fd, &system) ||
        (system.f_type != TMPFS_MAGIC && system.f_type != HUGETLBFS_MAGIC) || fstat(fd, &status) ||
        !S_ISREG(status.st_mode) || view->size % system.f_bsize)
        return -1;
    view->page_size = system.f_bsize;
    sigaction(SIGBUS,
              &(struct sigaction){.sa_sigaction = replace_truncated_page, .sa_flags = SA_SIGINFO},
              NULL);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, O_RDWR | O_CLOEXEC);
}

static int map_view(int fd, struct file_view *view)
{
    view->base =
        mmap(NULL, view->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)view->file_offset);
    if (view->base == MAP_FAILED)
        return -errno;

    /* Populating for reading is quicker, and still maps an unsealed file in memory as writable. */
    bool is_sealed = !view->page_size;
    if ((is_sealed && !(seal(fd) && is_filled(fd, view))) ||
        madvise(view->base, view->size, is_sealed ? MADV_POPULATE_WRITE : MADV_POPULATE_READ)) {
        munmap(view->base, view->size);
        return -EINVAL;
    }
    /*
     * Both calls may fail harmlessly. They keep tenants' data out of the daemon's core dumps and
     * out of swap.
     */
    madvise(view->base, view->size, MADV_DONTDUMP);
    if (is_sealed)
        mlock(view->base, view->size);
    return 0;
}

static struct file_view *get_same_view(const struct file_view *wanted)
{
    struct file_view *found = NULL;

    pthread_mutex_lock(&views_lock);
    list_for_each (view, &views, struct file_view, link) {
        if (wanted->process && view->process == wanted->process && view->inode == wanted->inode &&
            view->device == wanted->device && view->file_offset == wanted->file_offset &&
            view->size == wanted->size)
            found = view;
    }
    if (found)
        found->users++;
    pthread_mutex_unlock(&views_lock);
    return found;
}

static int add_view(int fd, const struct file_view *wanted, struct file_view **added)
{
    struct file_view *view = malloc(sizeof(*view));

    if (!view)
        return -ENOMEM;
    *view = *wanted;

    int error = map_view(fd, view);
    if (error) {
        free(view);
        return error;
    }
    pthread_mutex_lock(&views_lock);
    list_append(&views, &view->link);
    pthread_mutex_unlock(&views_lock);
    *added = view;
    return 0;
}

static int get_view(int fd, const struct share_request *range, pid_t process,
                    struct file_view **view)
{
    struct file_view wanted = {.size = range->size, .file_offset = range->file_offset, .users = 1};
    struct stat status;

    if (range->stays_unsealed) {
        fd = reopen_unsealed(fd, &wanted);
        if (fd < 0)
            return -EINVAL;

        int error = add_view(fd, &wanted, view);
        close(fd);
        return error;
    }
    if (!is_plain_memfd(fd) || fstat(fd, &status))
        return -EINVAL;
    wanted.device = status.st_dev;
    wanted.inode = status.st_ino;
    wanted.process = process;
    *view = get_same_view(&wanted);
    return *view ? 0 : add_view(fd, &wanted, view);
}

int segment_map(int fd, const struct share_request *range, pid_t process, struct segment **mapped)
{
    if (range->size == 0 || range->size > LIMIT_SEGMENT_BYTES ||
        !range_fits(range->address, range->size, UINT64_MAX))
        return -EINVAL;

    struct segment *segment = calloc(1, sizeof(*segment));
    if (!segment)
        return -ENOMEM;

    int error = get_view(fd, range, process, &segment->view);
    if (error) {
        free(segment);
        return error;
    }
    segment->base = segment->view->base;
    segment->size = range->size;
    segment->address = range->address;
    list_init(&segment->mrs);
    *mapped = segment;
    return 0;
}

void segment_unmap(struct segment *segment)
{
    if (!segment)
        return;

    struct file_view *view = segment->view;
    pthread_mutex_lock(&views_lock);

    bool is_last = --view->users == 0;
    if (is_last)
        list_remove(&view->link);
    pthread_mutex_unlock(&views_lock);
    if (is_last) {
        munmap(view->base, view->size);
        free(view);
    }
    free(segment);
}
