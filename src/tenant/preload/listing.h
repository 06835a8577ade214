/*
 * Lists a folder that exists both in the kernel and in the daemon's tree: first the kernel's
 * entries, then those that only the tree has. Each function has the contract of libc's, and accepts
 * any folder.
 *
 * Any thread may call them. Slots in the table of open listings are claimed atomically.
 */
#pragma once

#include <dirent.h>
#include <glob.h>

DIR *listing_opendir(const char *path);
struct dirent *listing_readdir(DIR *folder);
void listing_rewinddir(DIR *folder);
int listing_closedir(DIR *folder);

/* libc's versions of these two call its own opendir(), whatever is preloaded. */
int listing_scandir(const char *path, struct dirent ***entries,
                    int (*filter)(const struct dirent *),
                    int (*compare)(const struct dirent **, const struct dirent **));
int listing_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found);
