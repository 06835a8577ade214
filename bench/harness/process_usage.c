#include "bench/harness/process_usage.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

static int read_resident(pid_t pid, uint64_t *resident_bytes)
{
    char path[32], pages[21];

    snprintf(path, sizeof(path), "/proc/%d/statm", pid);

    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;

    int error = fscanf(file, "%*s %20s", pages) == 1 ? 0 : -ENODATA;
    if (!error)
        *resident_bytes = strtoull(pages, NULL, 10) * getpagesize();
    fclose(file);
    return error;
}

int process_usage_read(pid_t pid, struct process_usage *usage)
{
    *usage = (struct process_usage){.now_ns = clock_now_ns(), .cpu_ns = clock_process_cpu_ns(pid)};

    int error = read_resident(pid, &usage->resident_bytes);
    if (error)
        log_line("cannot read the usage of process %d: %s", pid, strerror(-error));
    return error;
}
