#include "tenant/memory/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/util.h"

/* Moving pages back has smaps, the list of threads and one thread's file open at once. */
static _Atomic int spare_fds[] = {-1, -1, -1};

/* Returns whether there was a spare descriptor to close. */
static bool close_spare(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(spare_fds); i++) {
        int fd = atomic_exchange(&spare_fds[i], -1);

        if (fd >= 0)
            return syscall(SYS_close, fd) == 0;
    }
    return false;
}

void proc_keep_spare_descriptors(bool keeps)
{
    for (size_t i = 0; i < ARRAY_SIZE(spare_fds); i++) {
        if (!keeps)
            close_spare();
        else if (spare_fds[i] < 0)
            spare_fds[i] = eventfd(0, EFD_CLOEXEC);
    }
}

static int open_for_reading(int folder, const char *path, int flags)
{
    long fd;

    do
        fd = syscall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | flags);
    while (fd < 0 && errno == EMFILE && close_spare());
    return (int)fd;
}

bool proc_open(struct proc_file *file, int folder, const char *path)
{
    file->fd = open_for_reading(folder, path, 0);
    file->next = file->end = 0;
    file->is_in_long_line = false;
    return file->fd >= 0;
}

void proc_close(struct proc_file *file)
{
    syscall(SYS_close, file->fd);
}

static bool refill(struct proc_file *file)
{
    file->end -= file->next;
    memmove(file->buffer, file->buffer + file->next, file->end);
    file->next = 0;

    long size =
        syscall(SYS_read, file->fd, file->buffer + file->end, sizeof(file->buffer) - file->end);
    file->end += size > 0 ? size : 0;
    return size > 0;
}

char *proc_next_line(struct proc_file *file)
{
    for (;;) {
        char *line = file->buffer + file->next;
        char *newline = memchr(line, '\n', file->end - file->next);
        bool is_remainder = file->is_in_long_line;

        if (!newline && file->end - file->next < sizeof(file->buffer)) {
            if (!refill(file))
                return NULL;
            continue;
        }

        char *last = newline ? newline : file->buffer + file->end - 1;
        *last = '\0';
        file->next = last + 1 - file->buffer;
        file->is_in_long_line = !newline;
        if (!is_remainder)
            return line;
    }
}

bool proc_parse_field(const char *line, const char *label, uint64_t *value)
{
    if (strncmp(line, label, strlen(label)) != 0)
        return false;
    *value = strtoull(line + strlen(label), NULL, 10);
    return true;
}

bool proc_any_entry(const char *path, bool (*test)(int folder, const char *name, void *argument),
                    void *argument)
{
    alignas(struct dirent64) char entries[1024];
    int folder = open_for_reading(AT_FDCWD, path, O_DIRECTORY);
    bool is_found = false;
    long size = 0;

    if (folder < 0)
        return true;
    while (!is_found && (size = getdents64(folder, entries, sizeof(entries))) > 0) {
        for (long offset = 0; !is_found && offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + offset);

            is_found = entry->d_name[0] != '.' && test(folder, entry->d_name, argument);
            offset += entry->d_reclen;
        }
    }
    syscall(SYS_close, folder);
    return is_found || size < 0;
}

/* The default seccomp profile of containerd 1.6.20, for one, lacks the process_vm calls. */
static bool was_call_refused(long result)
{
    return result < 0 && (errno == EPERM || errno == ENOSYS);
}

static long gather_through_file(const struct iovec *pieces, uint32_t count, struct iovec to)
{
    long fd = syscall(SYS_memfd_create, "fairverbs-copy", (long)MFD_CLOEXEC);

    if (fd < 0)
        return -1;
    syscall(SYS_pwritev, fd, pieces, (long)count, 0L, 0L);

    long size = syscall(SYS_pread64, fd, to.iov_base, to.iov_len, 0L);
    syscall(SYS_close, fd);
    return size;
}

size_t proc_gather(const struct iovec *pieces, uint32_t count, struct iovec to)
{
    long size = syscall(SYS_process_vm_writev, (long)gettid(), pieces, (long)count, &to, 1L, 0L);

    if (was_call_refused(size))
        size = gather_through_file(pieces, count, to);
    return size < 0 ? 0 : size;
}

bool proc_read_memory(void *to, uint64_t address, uint64_t size)
{
    int saved_errno = errno;
    struct iovec from = {(void *)address, size}, into = {to, size};
    long copied = syscall(SYS_process_vm_readv, (long)gettid(), &into, 1L, &from, 1L, 0L);

    if (was_call_refused(copied))
        copied = gather_through_file(&from, 1, into);
    errno = saved_errno;
    return copied == (long)size;
}
