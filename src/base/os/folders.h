/* Creates a file's parent folders, as `mkdir -p` does. */
#pragma once

#include <string.h>
#include <sys/stat.h>

/* `path` is changed during the call and then restored. A failure shows when the file is opened. */
static inline void folders_make_above(char *path, mode_t mode)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, mode);
        *slash = '/';
    }
}
