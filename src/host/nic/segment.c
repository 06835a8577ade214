#include "host/nic/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Seals are asked for first: other calls could wait on a file system that the tenant serves. */
static bool is_plain_memfd(int fd)
{
    struct statfs system;

    /* A hugetlb memfd takes seals too, but faults when no huge page is left. */
    return fcntl(fd, F_GET_SEALS) >= 0 && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

/* After this the file cannot shrink or have holes punched, and existing mappings stay writable. */
static bool seal(int fd)
{
    return fcntl(fd, F_ADD_SEALS,
                 F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) == 0;
}

/* The tenant fills the pages, so that they count against its memory and not ours. */
static bool is_filled(int fd, const struct share_request *range)
{
    struct stat status;

    return fstat(fd, &status) == 0 && range_fits(range->file_offset, range->size, status.st_size) &&
           lseek(fd, (off_t)range->file_offset, SEEK_HOLE) >=
               (off_t)(range->file_offset + range->size);
}

int segment_map(int fd, const struct share_request *range, struct segment **mapped)
{
    if (range->size == 0 || range->size > LIMIT_SEGMENT_BYTES ||
        !range_fits(range->address, range->size, UINT64_MAX) || !is_plain_memfd(fd))
        return -EINVAL;

    struct segment *segment = calloc(1, sizeof(*segment));
    if (!segment)
        return -ENOMEM;
    segment->size = range->size;
    segment->address = range->address;
    list_init(&segment->mrs);
    segment->base =
        mmap(NULL, range->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)range->file_offset);
    if (segment->base == MAP_FAILED) {
        int error = -errno;

        free(segment);
        return error;
    }
    if (!seal(fd) || !is_filled(fd, range) ||
        madvise(segment->base, range->size, MADV_POPULATE_WRITE)) {
        segment_unmap(segment);
        return -EINVAL;
    }
    /* Neither is needed: one keeps tenants' data out of our core dumps, the other out of swap. */
    madvise(segment->base, range->size, MADV_DONTDUMP);
    mlock(segment->base, range->size);
    *mapped = segment;
    return 0;
}

void segment_unmap(struct segment *segment)
{
    if (!segment)
        return;
    munmap(segment->base, segment->size);
    free(segment);
}
