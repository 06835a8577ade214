/*
 * A set of descriptors that the preload treats specially. There are too many ways to close a
 * descriptor to hook them all, so the set records each file's inode, and verifies an entry when the
 * entry is used.
 *
 * Any thread may call these functions, and there is no lock. A set starts as zeros.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct marked_fds {
    _Atomic ino_t *_Atomic inodes; /* By descriptor. NULL until the first mark. */
};

/* `socket` must be a socket. Returns 0 or a negative errno. */
int marked_fds_add(struct marked_fds *set, int socket);

/*
 * Returns the socket's inode if `fd` is marked, and otherwise zero. It costs one load while the set
 * is unused, is safe in a signal handler, and preserves errno.
 */
ino_t marked_fds_find(struct marked_fds *set, int fd);

/* Whether `fd` is marked, for a caller that already has the descriptor's status. */
bool marked_fds_match(const struct marked_fds *set, int fd, const struct stat *status);
