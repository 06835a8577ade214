/*
 * Redirects paths under /sys and /dev that concern software devices into the daemon's tree of plain
 * files (sysfs/sysfs.h). An entry that the kernel has under the same name takes precedence. The
 * module has no state, and preserves errno.
 */
#pragma once

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

/*
 * Whether the path is in one of the folders that show RDMA devices. It only compares strings, and
 * accepts NULL.
 */
bool redirect_covers(const char *path);

/* For a covered path: returns the path to give the kernel, which may be `path` itself. */
const char *redirect_path(const char *path, char buffer[PATH_MAX]);

/* Redirects any path. Only a covered path takes stack space, which a signal handler may lack. */
#define REDIRECTED(path) (redirect_covers(path) ? redirect_path(path, alloca(PATH_MAX)) : (path))

/* If the path is one of those folders itself, stores the same folder of the tree in `buffer`. */
bool redirect_find_counterpart(const char *path, char buffer[PATH_MAX]);

/* If a resolved path lies in the tree, changes it to the path that the program should see. */
bool redirect_reverse(char *resolved);
