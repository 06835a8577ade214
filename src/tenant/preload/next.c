#include "tenant/preload/next.h"

#include <errno.h>
#include <sys/syscall.h>

#include "tenant/preload/link_map.h"

void *_Atomic next_functions[NEXT_COUNT];

static int own_fstatat(int folder, const char *path, struct stat *status, int flags)
{
    return (int)NEXT(syscall)(SYS_newfstatat, (long)folder, path, status, (long)flags);
}

static int own_stat(const char *path, struct stat *status)
{
    return own_fstatat(AT_FDCWD, path, status, 0);
}

static int own_lstat(const char *path, struct stat *status)
{
    return own_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

static int own_fstat(int fd, struct stat *status)
{
    return (int)NEXT(syscall)(SYS_fstat, (long)fd, status);
}

static long not_implemented(void)
{
    errno = ENOSYS;
    return -1;
}

/*
 * What serves where glibc is too old to have a function. The hooks of __xstat() and its like need
 * the first four. A program reaches the others only if it probes for them.
 */
static void *find_stand_in(enum next_function function)
{
    static void *const stand_ins[NEXT_COUNT] = {
        [NEXT_stat] = own_stat,       [NEXT_lstat] = own_lstat, [NEXT_fstat] = own_fstat,
        [NEXT_fstatat] = own_fstatat, [NEXT__Fork] = fork,
    };

    dlerror();
    return stand_ins[function] ? stand_ins[function] : not_implemented;
}

static const char *const names[] = {
#define X(name) #name,
    NEXT_FUNCTIONS(X)
#undef X
};

#define FOUND(name) ((__typeof__(&(name)))next_functions[NEXT_##name])

static void ask_loader(enum next_function function)
{
    /* Before glibc 2.36, RTLD_NEXT gives the oldest version, and glob() has two. */
    void *found = function == NEXT_glob ? FOUND(dlvsym)(RTLD_NEXT, "glob", "GLIBC_2.27") : NULL;

    if (!found)
        found = FOUND(dlsym)(RTLD_NEXT, names[function]);
    next_functions[function] = found ? found : find_stand_in(function);
}

/*
 * The allocator is found before the loader's first use. dlerror() calls the allocator, and a lookup
 * at that moment would free the message under it.
 */
static void find_loader(void)
{
    next_functions[NEXT_dlvsym] = link_map_find("dlvsym");
    next_functions[NEXT_dlsym] = link_map_find("dlsym");
    ask_loader(NEXT_free);
    ask_loader(NEXT_realloc);
}

void *next_find(enum next_function function)
{
    int saved_errno = errno;

    if (!next_functions[NEXT_dlsym])
        find_loader();
    if (!next_functions[function])
        ask_loader(function);
    errno = saved_errno;
    return next_functions[function];
}

/* dlsym() is not safe in a signal handler, and most of these functions must be. */
__attribute__((constructor)) static void find_all(void)
{
    for (int function = 0; function < NEXT_COUNT; function++)
        next_get(function);
}
