/* What a running child costs, as the kernel sees it. Errors are as in child.h. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct process_usage {
    uint64_t now_ns;
    uint64_t cpu_ns; /* Of all its threads, in user and kernel mode. */
    uint64_t resident_bytes;
};

int process_usage_read(pid_t pid, struct process_usage *usage);
