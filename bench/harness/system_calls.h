/*
 * Counts a child's system calls by tracing it, which needs no privilege. Only the calls themselves
 * are slowed, so a process that makes few runs as it would untraced. Errors are as in child.h.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Counts the calls of every thread that the child has at the start. */
int system_calls_count(pid_t child, uint64_t duration_ns, uint64_t *count);
