#include "base/os/swap_path.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/os/kernel_file.h"

/*
 * PR_SET_IO_FLUSHER sets PF_MEMALLOC_NOIO and PF_LOCAL_THROTTLE in the task's flags, which are the
 * seventh field after the name in /proc/PID/stat.
 */
#define FLUSHER_FLAGS 0x180000
#define FLAGS_FIELD 7

/* Reads in and locks a loaded object's segments, so that no later page fault has to read a file. */
static int lock_segments(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD &&
            mlock((void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz))
            return -1;
    }
    return 0;
}

int swap_path_enter(struct reason *reason)
{
    if (prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0))
        return reason_set(reason, -EPERM,
                          "cannot become an I/O flusher, which takes CAP_SYS_RESOURCE: %s",
                          strerror(errno));
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) || dl_iterate_phdr(lock_segments, NULL))
        return reason_set(reason, -EPERM, "cannot lock its memory: %s", strerror(errno));

    FILE *score = fopen("/proc/self/oom_score_adj", "we");
    if (score)
        fputs("-1000", score);
    if (!score || fclose(score))
        return reason_set(reason, -EPERM, "cannot escape the OOM killer: %s", strerror(errno));
    return 0;
}

bool swap_path_has(pid_t pid)
{
    char path[32], text[400];

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    kernel_file_read(AT_FDCWD, path, text, sizeof(text));

    const char *field = strrchr(text, ')');
    for (int i = 0; field && i < FLAGS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & FLUSHER_FLAGS) == FLUSHER_FLAGS;
}
