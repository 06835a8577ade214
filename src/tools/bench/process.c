#include "tools/bench/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

/* The process's CPU clock counts nanoseconds, where /proc has only ticks of 10 ms. */
static int read_cpu(pid_t pid, uint64_t *cpu_ns)
{
    struct timespec used;
    clockid_t clock;
    int error = -clock_getcpuclockid(pid, &clock);

    if (error || clock_gettime(clock, &used))
        return error ? error : -errno;
    *cpu_ns = (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
    return 0;
}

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

int process_read_usage(pid_t pid, struct process_usage *usage)
{
    *usage = (struct process_usage){.now_ns = clock_now_ns()};

    int error = read_cpu(pid, &usage->cpu_ns);
    if (error || (error = read_resident(pid, &usage->resident_bytes)))
        log_line("cannot read the usage of process %d: %s", pid, strerror(-error));
    return error;
}
