/*
 * The libc functions that the tenant's libraries call and that the oldest supported glibc lacks.
 * The definitions are hidden, so they serve only the library that links them.
 */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

int tgkill(pid_t process, pid_t thread, int signal)
{
    return (int)syscall(SYS_tgkill, (long)process, (long)thread, (long)signal);
}

ssize_t getdents64(int folder, void *entries, size_t size)
{
    return syscall(SYS_getdents64, (long)folder, entries, size);
}

int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(SYS_memfd_create, name, (long)flags);
}

/* Like glibc's, it aborts if the kernel has no randomness to give. */
void arc4random_buf(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        long count = syscall(SYS_getrandom, (char *)bytes + done, size - done, 0L);

        if (count < 0 && errno != EINTR)
            abort();
        done += count < 0 ? 0 : count;
    }
}

void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;

    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total);
    errno = ENOMEM;
    return NULL;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* From glibc 2.38, the headers rename these functions to variants that also read binary numbers. */
// NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type.
#define OLDER_VARIANT(type, name)                                                         \
    type older_##name(const char *text, char **end, int base) __asm__(#name);             \
    type newer_##name(const char *text, char **end, int base) __asm__("__isoc23_" #name); \
    type newer_##name(const char *text, char **end, int base)                             \
    {                                                                                     \
        return older_##name(text, end, base);                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

OLDER_VARIANT(long, strtol)
OLDER_VARIANT(long long, strtoll)
OLDER_VARIANT(unsigned long, strtoul)
OLDER_VARIANT(unsigned long long, strtoull)
