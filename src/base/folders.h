/* Folders that a file needs. */
#pragma once

#include <string.h>
#include <sys/stat.h>

/* Makes those that are missing. Any failure shows when the file is opened. */
static inline void folders_make_above(char *path, mode_t mode)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, mode);
        *slash = '/';
    }
}
