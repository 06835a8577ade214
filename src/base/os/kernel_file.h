/* Short text files of /proc, /sys and cgroups. The module has no state. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/*
 * Reads the start of the file as a string, and allocates no memory. Returns 0, or a negative errno
 * with an empty string. `folder` is a descriptor, or AT_FDCWD.
 */
static inline int kernel_file_read(int folder, const char *path, char *text, size_t size)
{
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    int error = length < 0 ? -errno : 0;

    text[length < 0 ? 0 : length] = '\0';
    if (fd >= 0)
        close(fd);
    return error;
}
