/*
 * The hooks that show software devices to a program: libc's functions that take a path or list a
 * folder, and those that librdmacm uses on its device. For any other path or descriptor, a hook
 * only compares a few bytes before it calls the next definition.
 *
 * The hooks run on any thread, possibly in a signal handler, and take no lock.
 */
#include <assert.h>
#include <errno.h>
#include <stdarg.h>

#include "abi/verbs_hooks.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/cm_device.h"
#include "tenant/preload/hook.h"
#include "tenant/preload/listing.h"
#include "tenant/preload/live_files.h"
#include "tenant/preload/next.h"
#include "tenant/preload/redirect.h"

#pragma weak fairverbs_note_device_file

#define UVERBS_NODES SYSFS_NODES "/uverbs"

static_assert(sizeof(off_t) == 8 && sizeof(long) == 8, "each NAME64 function must be NAME");

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
/* Defines a hook that only redirects its parameter `path`. */
#define REDIRECT(type, name, parameters, arguments) \
    HOOK(type, name, parameters)                    \
    {                                               \
        path = REDIRECTED(path);                    \
        return NEXT(name) arguments;                \
    }
// NOLINTEND(bugprone-macro-parentheses)

/* Whether the path was redirected into the daemon's tree, which is read-only even for its owner. */
static bool is_in_tree(const char *path, const char *actual)
{
    return actual != path && strcmp(actual, "/dev/null") != 0;
}

/* `folder` is NULL for open(), which must go on to the next open() and not to openat(). */
static int open_file(const int *folder, const char *path, int flags, mode_t mode)
{
    if (unlikely(redirect_covers(path)) && cm_device_is_emulated(path)) {
        int channel = cm_device_open(flags);

        return channel < 0 ? fail(channel) : channel;
    }

    const char *actual = REDIRECTED(path);
    bool writes = flags & (O_ACCMODE | O_CREAT | O_TRUNC);

    if (writes && is_in_tree(path, actual))
        return fail(-EACCES);

    int fd = folder ? NEXT(openat)(*folder, actual, flags, mode) : NEXT(open)(actual, flags, mode);
    if (fd >= 0 && writes && fairverbs_note_device_file &&
        strncmp(path, UVERBS_NODES, strlen(UVERBS_NODES)) == 0)
        fairverbs_note_device_file(path);

    int error = fd < 0 || writes ? 0 : live_file_refresh(path, fd);
    if (!error)
        return fd;
    close(fd);
    return fail(error);
}

static bool takes_mode(int flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

HOOK(int, open, (const char *path, int flags, ...))
{
    va_list rest;

    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_file(NULL, path, flags, mode);
}

HOOK(int, openat, (int folder, const char *path, int flags, ...))
{
    va_list rest;

    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_file(&folder, path, flags, mode);
}

HOOK(FILE *, fopen, (const char *path, const char *mode))
{
    const char *actual = REDIRECTED(path);
    bool writes = mode[0] != 'r' || strchr(mode, '+');

    if (writes && is_in_tree(path, actual)) {
        errno = EACCES;
        return NULL;
    }

    FILE *file = NEXT(fopen)(actual, mode);
    int error = file && !writes ? live_file_refresh(path, fileno(file)) : 0;
    if (!error)
        return file;
    fclose(file);
    errno = -error;
    return NULL;
}

HOOK(char *, __realpath_chk, (const char *path, char *resolved, size_t size))
{
    const char *actual = REDIRECTED(path);
    char *result = NEXT(__realpath_chk)(actual, resolved, size);

    if (result && actual != path)
        redirect_reverse(result);
    return result;
}

HOOK(int, fstat, (int fd, struct stat *status))
{
    int result = NEXT(fstat)(fd, status);

    if (result == 0)
        cm_device_fix_stat(fd, status);
    return result;
}

HOOK(ssize_t, write, (int fd, const void *data, size_t size))
{
    if (likely(!cm_device_owns_fd(fd)))
        return NEXT(write)(fd, data, size);

    int error = cm_device_write(fd, data, size);
    return error ? fail(error) : (ssize_t)size;
}

// clang-format off
REDIRECT(int, stat, (const char *path, struct stat *status), (path, status))
REDIRECT(int, lstat, (const char *path, struct stat *status), (path, status))
REDIRECT(int, fstatat, (int folder, const char *path, struct stat *status, int flags),
         (folder, path, status, flags))
REDIRECT(int, statx, (int folder, const char *path, int flags, unsigned mask, struct statx *status),
         (folder, path, flags, mask, status))
REDIRECT(int, statfs, (const char *path, struct statfs *status), (path, status))
REDIRECT(int, access, (const char *path, int mode), (path, mode))
REDIRECT(int, euidaccess, (const char *path, int mode), (path, mode))
REDIRECT(int, faccessat, (int folder, const char *path, int mode, int flags),
         (folder, path, mode, flags))
REDIRECT(ssize_t, readlink, (const char *path, char *target, size_t size), (path, target, size))
REDIRECT(ssize_t, readlinkat, (int folder, const char *path, char *target, size_t size),
         (folder, path, target, size))
REDIRECT(int, chdir, (const char *path), (path))
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size),
         (path, name, value, size))
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size),
         (path, name, value, size))
REDIRECT(ssize_t, listxattr, (const char *path, char *names, size_t size), (path, names, size))
REDIRECT(ssize_t, llistxattr, (const char *path, char *names, size_t size), (path, names, size))

HOOK(char *, realpath, (const char *path, char *resolved))
    { return hook___realpath_chk(path, resolved, PATH_MAX); }
HOOK(char *, canonicalize_file_name, (const char *path)) { return hook_realpath(path, NULL); }

HOOK(DIR *, opendir, (const char *path)) { return listing_opendir(path); }
HOOK(struct dirent *, readdir, (DIR *folder)) { return listing_readdir(folder); }
HOOK(void, rewinddir, (DIR *folder)) { listing_rewinddir(folder); }
HOOK(int, closedir, (DIR *folder)) { return listing_closedir(folder); }
HOOK(int, scandir, (const char *path, struct dirent ***entries, int (*filter)(const struct dirent *),
                    int (*compare)(const struct dirent **, const struct dirent **)))
    { return listing_scandir(path, entries, filter, compare); }
HOOK(int, glob, (const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found))
    { return listing_glob(pattern, flags, on_error, found); }

/* With _FORTIFY_SOURCE, calls of open() and openat() compile to these. */
HOOK(int, __open_2, (const char *path, int flags)) { return open_file(NULL, path, flags, 0); }
HOOK(int, __openat_2, (int folder, const char *path, int flags))
    { return open_file(&folder, path, flags, 0); }

/*
 * Programs that were built for glibc before 2.33, as conda's and pip's are, call these for stat().
 */
#define VERSION __attribute__((unused)) int version
HOOK(int, __xstat, (VERSION, const char *path, struct stat *status))
    { return hook_stat(path, status); }
HOOK(int, __lxstat, (VERSION, const char *path, struct stat *status))
    { return hook_lstat(path, status); }
HOOK(int, __fxstat, (VERSION, int fd, struct stat *status)) { return hook_fstat(fd, status); }
HOOK(int, __fxstatat, (VERSION, int folder, const char *path, struct stat *status, int flags))
    { return hook_fstatat(folder, path, status, flags); }
// clang-format on

ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(fopen64, fopen);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);
ALIAS(fstatat64, fstatat);
ALIAS(statfs64, statfs);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstat64, __fxstat);
ALIAS(__fxstatat64, __fxstatat);
ALIAS(eaccess, euidaccess);
ALIAS(readdir64, readdir);
ALIAS(scandir64, scandir);
ALIAS(glob64, glob);
