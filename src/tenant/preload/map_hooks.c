/*
 * The hooks for registered memory: libc's functions that can change the memory map, or copy it into
 * a child. Each passes its call to the drop-in's observer (memory/intercept.h). Until the process
 * registers memory on a software device there is no observer, and a hook costs one load.
 *
 * The hooks run on any thread and take no lock. The observer is published once, with release order.
 */
#include <errno.h>
#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/syscall.h>

#include "abi/map_calls.h"
#include "tenant/preload/hook.h"
#include "tenant/preload/next.h"

static struct map_hooks hooks;

static const struct map_observer *current_observer(void)
{
    return atomic_load_explicit(&hooks.observer, memory_order_acquire);
}

static inline long make_call(const struct map_call *call)
{
    const struct map_observer *observer = current_observer();

    if (likely(!observer) || (map_call_is_of_allocator(call) && !observer->observes_allocator))
        return call->proceed(call->arguments);
    return observer->intercept(call);
}

#define CALL(name, number, ...) make_call(&(struct map_call){number, {__VA_ARGS__}, proceed_##name})
#define WORD(pointer) ((unsigned long)(pointer))
#define POINTER(index) ((void *)a[index])

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
/* Defines proceed_NAME(), which makes the real call from `a`, the array of its arguments. */
#define PROCEED(name, arguments)                                               \
    static long proceed_##name(__attribute__((unused)) const unsigned long *a) \
    {                                                                          \
        return (long)NEXT(name) arguments;                                     \
    }
#define OBSERVED(type, name, number, parameters, arguments, ...) \
    PROCEED(name, arguments)                                     \
    HOOK(type, name, parameters)                                 \
    {                                                            \
        return (type)CALL(name, number, __VA_ARGS__);            \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
OBSERVED(void *, mmap, SYS_mmap,
         (void *address, size_t size, int protection, int flags, int fd, off_t offset),
         (POINTER(0), a[1], a[2], a[3], a[4], a[5]),
         WORD(address), size, protection, flags, fd, offset)
OBSERVED(int, munmap, SYS_munmap, (void *address, size_t size),
         (POINTER(0), a[1]), WORD(address), size)
OBSERVED(int, madvise, SYS_madvise, (void *address, size_t size, int advice),
         (POINTER(0), a[1], a[2]), WORD(address), size, advice)
OBSERVED(ssize_t, process_madvise, SYS_process_madvise,
         (int process, const struct iovec *ranges, size_t count, int advice, unsigned flags),
         (a[0], POINTER(1), a[2], a[3], a[4]), process, WORD(ranges), count, advice, flags)
OBSERVED(int, remap_file_pages, SYS_remap_file_pages,
         (void *address, size_t size, int protection, size_t page, int flags),
         (POINTER(0), a[1], a[2], a[3], a[4]), WORD(address), size, protection, page, flags)
OBSERVED(int, mprotect, SYS_mprotect, (void *address, size_t size, int protection),
         (POINTER(0), a[1], a[2]), WORD(address), size, protection)
OBSERVED(int, pkey_mprotect, SYS_pkey_mprotect,
         (void *address, size_t size, int protection, int key),
         (POINTER(0), a[1], a[2], a[3]), WORD(address), size, protection, key)
OBSERVED(int, mlock, SYS_mlock, (const void *address, size_t size),
         (POINTER(0), a[1]), WORD(address), size)
OBSERVED(int, mlock2, SYS_mlock2, (const void *address, size_t size, unsigned flags),
         (POINTER(0), a[1], a[2]), WORD(address), size, flags)
OBSERVED(int, munlock, SYS_munlock, (const void *address, size_t size),
         (POINTER(0), a[1]), WORD(address), size)
OBSERVED(int, mlockall, SYS_mlockall, (int flags), (a[0]), flags)
OBSERVED(int, munlockall, SYS_munlockall, (void), (), 0)
OBSERVED(int, brk, SYS_brk, (void *end), (POINTER(0)), WORD(end))
OBSERVED(void *, sbrk, SYS_brk, (intptr_t change), (a[0]), change)
OBSERVED(void *, shmat, SYS_shmat, (int id, const void *address, int flags),
         (a[0], POINTER(1), a[2]), id, WORD(address), flags)
OBSERVED(int, shmdt, SYS_shmdt, (const void *address), (POINTER(0)), WORD(address))
OBSERVED(void *, realloc, CALL_REALLOC, (void *block, size_t size),
         (POINTER(0), a[1]), WORD(block), size)
OBSERVED(int, malloc_trim, CALL_MALLOC_TRIM, (size_t padding), (a[0]), padding)
OBSERVED(int, dlclose, CALL_DLCLOSE, (void *handle), (POINTER(0)), WORD(handle))
PROCEED(mremap, (POINTER(0), a[1], a[2], a[3], POINTER(4)))
PROCEED(ioctl, (a[0], a[1], a[2]))
// clang-format on

ALIAS(mmap64, mmap);

HOOK(void *, mremap, (void *address, size_t size, size_t new_size, int flags, ...))
{
    va_list rest;

    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return (void *)CALL(mremap, SYS_mremap, WORD(address), size, new_size, flags, WORD(target));
}

/* The variadic functions are defined with every argument that the kernel might read. */

HOOK(int, ioctl, (int fd, unsigned long request, unsigned long argument))
{
    if (unlikely(fd == -1 && request == MAP_HOOKS_REQUEST)) {
        *(struct map_hooks **)argument = &hooks;
        return 0;
    }
    if (likely((unsigned)request != UFFDIO_REGISTER))
        return NEXT(ioctl)(fd, request, argument);
    return (int)CALL(ioctl, SYS_ioctl, fd, request, argument);
}

static long proceed_free(const unsigned long *a)
{
    hooks.next_free(POINTER(0));
    return 0;
}

/*
 * dlsym() may call free() on an old error message. If free() itself is being looked up, that block
 * is leaked, to avoid endless recursion.
 */
static bool find_next_free(void)
{
    static _Thread_local bool is_looking __attribute__((tls_model("initial-exec")));

    if (is_looking)
        return false;
    is_looking = true;
    atomic_signal_fence(memory_order_seq_cst);
    hooks.next_free = NEXT(free);
    is_looking = false;
    return true;
}

__attribute__((constructor)) static void publish_next_free(void)
{
    find_next_free();
}

HOOK(void, free, (void *block))
{
    if (block && (likely(hooks.next_free) || find_next_free()))
        CALL(free, CALL_FREE, WORD(block));
}

HOOK(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
    const struct map_observer *observer = current_observer();

    if (observer)
        observer->before_thread_start();
    return NEXT(pthread_create)(thread, attributes, run, argument);
}

/*
 * A child with any of these flags is not an independent copy, so fork handlers must not run in it.
 */
#define NOT_A_PLAIN_FORK (CLONE_VM | CLONE_FILES | CLONE_SETTLS)

static long fork_observed(long (*proceed)(const unsigned long *), const unsigned long *arguments)
{
    const struct map_observer *observer = current_observer();

    if (!observer)
        return proceed(arguments);
    observer->before_fork();

    long child = proceed(arguments);
    int saved_errno = errno;
    (child == 0 ? observer->after_fork_in_child : observer->after_fork_in_parent)();
    errno = saved_errno;
    return child;
}

PROCEED(_Fork, ())

HOOK(pid_t, _Fork, (void))
{
    return (pid_t)fork_observed(proceed__Fork, NULL);
}

struct clone_start {
    int (*run)(void *argument);
    void *argument;
};

static int start_clone(void *argument)
{
    const struct clone_start *start = argument;

    current_observer()->after_fork_in_child();
    return start->run(start->argument);
}

PROCEED(clone, (start_clone, POINTER(0), a[1], POINTER(2), POINTER(3), POINTER(4), POINTER(5)))

HOOK(int, clone,
     (int (*run)(void *), void *stack, int flags, void *argument, pid_t *parent_id, void *tls,
      pid_t *child_id))
{
    struct clone_start start = {run, argument};

    if (!run || (flags & NOT_A_PLAIN_FORK) || !current_observer())
        return NEXT(clone)(run, stack, flags, argument, parent_id, tls, child_id);
    return (int)fork_observed(proceed_clone,
                              (unsigned long[]){WORD(stack), flags, WORD(&start), WORD(parent_id),
                                                WORD(tls), WORD(child_id)});
}

/* Whether the system call makes a child that returns from it, with a copy of the memory. */
static bool is_fork(long number, const unsigned long *a)
{
    const struct clone_args *arguments = POINTER(0);

#ifdef SYS_fork
    if (number == SYS_fork)
        return true;
#endif
    if (number == SYS_clone)
        return !(a[0] & NOT_A_PLAIN_FORK) && !a[1];
    return number == SYS_clone3 && arguments && a[1] >= CLONE_ARGS_SIZE_VER0 &&
           !(arguments->flags & NOT_A_PLAIN_FORK) && !arguments->stack;
}

static bool changes_map(long number, const unsigned long *a)
{
    switch (number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_process_madvise:
    case SYS_remap_file_pages:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_munlock:
    case SYS_mlockall:
    case SYS_munlockall:
    case SYS_mbind:
    case SYS_brk:
    case SYS_shmat:
    case SYS_shmdt:
        return true;
    default:
        return number == SYS_ioctl && (unsigned)a[1] == UFFDIO_REGISTER;
    }
}

/*
 * `proceed` gets only the six arguments, so the call's number is read from the enclosing map_call.
 */
static long proceed_syscall(const unsigned long *a)
{
    return NEXT(syscall)(container_of(a, struct map_call, arguments)->number, a[0], a[1], a[2],
                         a[3], a[4], a[5]);
}

HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f))
{
    if (unlikely(current_observer())) {
        struct map_call call = {number, {a, b, c, d, e, f}, proceed_syscall};

        if (changes_map(number, call.arguments))
            return make_call(&call);
        if (is_fork(number, call.arguments))
            return fork_observed(proceed_syscall, call.arguments);
    }
    return NEXT(syscall)(number, a, b, c, d, e, f);
}
