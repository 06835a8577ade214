#include "tenant/memory/pins.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "tenant/memory/proc.h"

static bool can_pin(int folder, const char *name, void *unused)
{
    static const char *const prefixes[] = {
        "anon_inode:[io_uring]",
        "/dev/infiniband/uverbs",
        "/dev/nvidia",
        "/dev/kfd",
        "/dev/dri/",
        "/dev/accel/",
        "/dev/vfio/",
        "/dev/iommu",
        "/dev/vhost",
    };
    char target[32] = {0};
    long flags = syscall(SYS_fcntl, strtol(name, NULL, 10), (long)F_GETFL);

    (void)unused;
    if (syscall(SYS_readlinkat, folder, name, target, sizeof(target) - 1) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (strncmp(target, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return *target == '/' && flags >= 0 && (flags & O_DIRECT);
}

static bool kernel_counts_pins(void)
{
    struct proc_file status;
    uint64_t pinned_kib = 0;
    const char *line;

    if (!proc_open(&status, AT_FDCWD, "/proc/thread-self/status"))
        return true;
    while ((line = proc_next_line(&status)) && !proc_parse_field(line, "VmPin:", &pinned_kib))
        continue;
    proc_close(&status);
    return pinned_kib;
}

bool pins_are_possible(void)
{
    return kernel_counts_pins() || proc_any_entry("/proc/thread-self/fd", can_pin, NULL);
}
