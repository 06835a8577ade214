#include "tenant/preload/marked_fds.h"

#include <errno.h>

#include "tenant/preload/next.h"

#define MAX_FDS (1 << 20)
#define TABLE_BYTES (MAX_FDS * sizeof(ino_t))

int marked_fds_add(struct marked_fds *set, int socket)
{
    struct stat status;

    if (socket >= MAX_FDS)
        return -EMFILE;
    if (!set->inodes) {
        _Atomic ino_t *none = NULL;
        _Atomic ino_t *table = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        if (table == MAP_FAILED)
            return -ENOMEM;
        if (!atomic_compare_exchange_strong(&set->inodes, &none, table))
            munmap((void *)table, TABLE_BYTES);
    }
    if (NEXT(fstat)(socket, &status))
        return -errno;
    set->inodes[socket] = status.st_ino;
    return 0;
}

static ino_t recorded_inode(const struct marked_fds *set, int fd)
{
    _Atomic ino_t *table = set->inodes;

    return table && (unsigned)fd < MAX_FDS ? table[fd] : 0;
}

bool marked_fds_match(const struct marked_fds *set, int fd, const struct stat *status)
{
    return S_ISSOCK(status->st_mode) && status->st_ino && status->st_ino == recorded_inode(set, fd);
}

ino_t marked_fds_find(struct marked_fds *set, int fd)
{
    ino_t inode = recorded_inode(set, fd);

    if (likely(!inode))
        return 0;

    int saved_errno = errno;
    struct stat status;
    bool is_marked = NEXT(fstat)(fd, &status) == 0 && marked_fds_match(set, fd, &status);
    errno = saved_errno;
    if (is_marked)
        return status.st_ino;
    atomic_compare_exchange_strong(&set->inodes[fd], &inode, 0);
    return 0;
}
