/* The network namespace that a relay serves. The relay itself runs inside that namespace. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/log.h"

struct relay_namespace {
    int fd;
    const char *path; /* NULL if the relay has created the namespace. */
    pid_t member;     /* The process that was last seen in the namespace, or zero. */
};

/*
 * Enters the namespace at `path`, or with NULL creates a namespace. Returns 0, or a negative errno
 * with the cause.
 */
int namespace_enter(struct relay_namespace *netns, const char *path, struct reason *reason);

/*
 * Whether the namespace's path still leads to the namespace, or another process is inside. The
 * kernel cannot tell the relay, because the relay and the daemon keep the namespace alive.
 */
bool namespace_is_used(struct relay_namespace *netns);
