#include "ipc/shared_memory.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int close_for_errno(int fd)
{
    int error = -errno;

    close(fd);
    return error;
}

int shared_memory_create(const char *name, uint64_t size, unsigned flags)
{
    struct rlimit limit;

    /* Beyond RLIMIT_FSIZE, ftruncate() would kill the program with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || size > limit.rlim_cur)
        return -EFBIG;

    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
    if (fd < 0)
        return -errno;
    return ftruncate(fd, (off_t)size) ? close_for_errno(fd) : fd;
}

int shared_memory_allocate(uint64_t size, void **start)
{
    int fd = shared_memory_create("fairverbs-queues", size, 0);

    if (fd < 0)
        return fd;

    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return close_for_errno(fd);
    /* MAP_POPULATE does nothing in a program that has called mlockall() with MCL_ONFAULT. */
    if (madvise(mapped, size, MADV_POPULATE_WRITE)) {
        munmap(mapped, size);
        close(fd);
        return -ENOMEM;
    }
    *start = mapped;
    return fd;
}

void shared_memory_disown(void *start, uint64_t size)
{
    (void)mmap(start, size, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}
