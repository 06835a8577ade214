/* The CPU time and resident memory of a running process. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct process_usage {
    uint64_t now_ns;
    uint64_t cpu_ns; /* The sum over all threads, in user and kernel mode. */
    uint64_t resident_bytes;
};

/* Returns 0, or a negative errno after logging the cause. */
int process_usage_read(pid_t pid, struct process_usage *usage);
