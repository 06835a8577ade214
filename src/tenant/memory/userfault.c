#include "tenant/memory/userfault.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "tenant/memory/map_lock.h"

/* UFFD_FEATURE_WP_ASYNC, of Linux 6.7. It lets mappings of ordinary files be watched too. */
#define FEATURE_WP_ASYNC (1 << 15)
#define FEATURE_EVENTS \
    (UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE)

/* These are atomic, because the thread that reads the events closes them when it ends. */
static _Atomic int watch_fds[WATCH_COUNT] = {-1, -1};
static _Atomic int freeze_fd = -1;

static bool control(int fd, unsigned long request, const void *argument)
{
    return fd >= 0 && OWN_CALL(SYS_ioctl, fd, request, (uintptr_t)argument) == 0;
}

/* An operator can grant /dev/userfaultfd to users who may not make the system call. */
static int create(int flags)
{
    int fd = (int)syscall(SYS_userfaultfd, flags);
    int device = fd < 0 ? open("/dev/userfaultfd", O_RDWR | O_CLOEXEC) : -1;

    if (device >= 0) {
        fd = ioctl(device, USERFAULTFD_IOC_NEW, flags);
        close(device);
    }
    return fd;
}

static int open_with(int flags, uint64_t features)
{
    int fd = create(flags | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0 ||
        control(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API, .features = features}))
        return fd;
    close(fd);
    return -1;
}

bool userfault_open(void)
{
    for (enum userfault_watch watch = 0; watch < WATCH_COUNT; watch++) {
        watch_fds[watch] = open_with(UFFD_USER_MODE_ONLY, FEATURE_EVENTS | FEATURE_WP_ASYNC);
        if (watch_fds[watch] < 0)
            watch_fds[watch] = open_with(UFFD_USER_MODE_ONLY, FEATURE_EVENTS);
        if (watch_fds[watch] < 0) {
            userfault_close();
            return false;
        }
    }
    freeze_fd = open_with(0, UFFD_FEATURE_WP_HUGETLBFS_SHMEM);
    return true;
}

static void close_fd(_Atomic int *fd)
{
    int old = atomic_exchange(fd, -1);

    if (old >= 0)
        close(old);
}

void userfault_close(void)
{
    for (enum userfault_watch watch = 0; watch < WATCH_COUNT; watch++)
        close_fd(&watch_fds[watch]);
    close_fd(&freeze_fd);
}

int userfault_events_fd(enum userfault_watch watch)
{
    return watch_fds[watch];
}

/* While an event is unread, the ioctl fails with EAGAIN before it rejects the empty range. */
bool userfault_has_unread_event(enum userfault_watch watch)
{
    return watch_fds[watch] >= 0 &&
           !control(watch_fds[watch], UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){0}) &&
           errno == EAGAIN;
}

static bool register_with(int fd, uint64_t start, uint64_t end)
{
    return control(
        fd, UFFDIO_REGISTER,
        &(struct uffdio_register){.range = {start, end - start}, .mode = UFFDIO_REGISTER_MODE_WP});
}

/*
 * Registering first proves that the range is ours: older kernels let one userfaultfd unregister
 * another's range, but not register it.
 */
static bool unregister_from(int fd, uint64_t start, uint64_t end)
{
    return register_with(fd, start, end) &&
           control(fd, UFFDIO_UNREGISTER, &(struct uffdio_range){start, end - start});
}

void userfault_watch(enum userfault_watch watch, uint64_t start, uint64_t end)
{
    register_with(watch_fds[watch], start, end);
}

bool userfault_unwatch(enum userfault_watch watch, uint64_t start, uint64_t end)
{
    return unregister_from(watch_fds[watch], start, end);
}

bool userfault_can_freeze(void)
{
    return freeze_fd >= 0;
}

bool userfault_is_still_frozen(uint64_t start, uint64_t end)
{
    return control(freeze_fd, UFFDIO_WRITEPROTECT,
                   &(struct uffdio_writeprotect){.range = {start, end - start},
                                                 .mode = UFFDIO_WRITEPROTECT_MODE_WP});
}

bool userfault_freeze(uint64_t start, uint64_t end)
{
    return register_with(freeze_fd, start, end) && userfault_is_still_frozen(start, end);
}

void userfault_thaw(uint64_t start, uint64_t end)
{
    unregister_from(freeze_fd, start, end);
    control(freeze_fd, UFFDIO_WAKE, &(struct uffdio_range){start, end - start});
}
