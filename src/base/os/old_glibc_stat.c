/*
 * stat() and fstat(), which glibc exports only from 2.33. They are apart from old_glibc.c because
 * the libc hooks define their own.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
int stat(const char *path, struct stat *status)
{
    return (int)syscall(SYS_newfstatat, (long)AT_FDCWD, path, status, 0L);
}

int fstat(int fd, struct stat *status)
{
    return (int)syscall(SYS_fstat, (long)fd, status);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
