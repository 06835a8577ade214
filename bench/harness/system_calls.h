/*
 * Counts a child's system calls with ptrace, which needs no privilege. Only the calls themselves
 * are slowed, so a process that makes few calls runs at its usual speed.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Counts the calls of every thread that the child has at the start. Returns 0, or a negative errno
 * after logging the cause.
 */
int system_calls_count(pid_t child, uint64_t duration_ns, uint64_t *count);
