/*
 * The next definition of each function that the preload hooks: libc's, or that of a library which
 * is loaded later. Any thread may use it. Threads that race to look up a function store the same
 * address.
 */
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/util.h"

/* Unlike realpath() it has only one version, so that dlsym() cannot pick the wrong one. */
char *__realpath_chk(const char *path, char *resolved, size_t size);

// clang-format off
#define NEXT_FUNCTIONS(X)                                                                        \
    X(open) X(openat) X(fopen) X(stat) X(lstat) X(fstat) X(fstatat) X(statx) X(statfs) X(access) \
    X(faccessat) X(euidaccess) X(readlink) X(readlinkat) X(__realpath_chk) X(chdir) X(getxattr)  \
    X(lgetxattr) X(listxattr) X(llistxattr) X(opendir) X(readdir) X(rewinddir) X(closedir)       \
    X(scandir) X(glob) X(write) X(dlopen) X(dlmopen) X(dlsym) X(dlvsym)                          \
    X(mmap) X(munmap) X(mremap) X(madvise) X(mprotect) X(pkey_mprotect) X(mlock) X(mlock2)       \
    X(munlock) X(mlockall) X(munlockall) X(brk) X(sbrk) X(shmat) X(shmdt) X(ioctl) X(syscall)    \
    X(free) X(realloc) X(malloc_trim) X(dlclose) X(_Fork) X(clone) X(pthread_create)       \
    X(process_madvise) X(remap_file_pages)                                                       \
    X(socket) X(send) X(sendto) X(sendmsg) X(recv) X(recvfrom) X(recvmsg)
// clang-format on

enum next_function {
#define X(name) NEXT_##name,
    NEXT_FUNCTIONS(X)
#undef X
    NEXT_COUNT
};

extern void *_Atomic next_functions[NEXT_COUNT];

void *next_find(enum next_function function);

/*
 * Every function is looked up as the preload loads, but another library's constructor may call a
 * hook before that.
 */
static inline void *next_get(enum next_function function)
{
    void *found = atomic_load_explicit(&next_functions[function], memory_order_relaxed);

    return likely(found) ? found : next_find(function);
}

#define NEXT(name) ((__typeof__(&(name)))next_get(NEXT_##name))
