/*
 * Lists a folder that both the kernel and the daemon's tree have: first the kernel's entries, then
 * ours. Each function has the contract of libc's, and takes any folder.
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
