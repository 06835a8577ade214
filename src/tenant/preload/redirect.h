/*
 * Which paths lead into the daemon's tree (sysfs/sysfs.h). Whatever the kernel has under the same
 * name comes first. Nothing here changes errno.
 */
#pragma once

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

/* Whether the path is, or lies in, a folder that shows RDMA devices. It only compares. Takes NULL.
 */
bool redirect_covers(const char *path);

/* For a covered path: returns what to give the kernel, which is `path` itself if it is not ours. */
const char *redirect_path(const char *path, char buffer[PATH_MAX]);

/* For any path. Only a covered one takes stack, which a signal handler may be short of. */
#define REDIRECTED(path) (redirect_covers(path) ? redirect_path(path, alloca(PATH_MAX)) : (path))

/* If the path is one of those folders itself, puts its twin in the tree into `buffer`. */
bool redirect_find_counterpart(const char *path, char buffer[PATH_MAX]);

/* If a resolved path lies in the tree, cuts it to the path that it stands for. */
bool redirect_reverse(char *resolved);
