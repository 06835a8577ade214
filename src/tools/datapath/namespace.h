/*
 * Network namespaces, for a privileged process with one thread. The process stays in the host's
 * namespace, except between namespace_enter() and namespace_leave().
 */
#pragma once

#include "base/log.h"

/* In place of a descriptor: the namespace in which the process has started. */
#define NAMESPACE_HOST (-1)

/*
 * Returns the descriptor of a new namespace, or a negative errno with the cause. The namespace has
 * no name, so the kernel destroys it, with all its devices and rules, once the descriptor is
 * closed.
 */
int namespace_create(struct reason *reason);

/* Returns 0, or a negative errno with the cause. */
int namespace_enter(int netns, struct reason *reason);

/* Returns to the host's namespace. Does nothing if the process is there already. */
void namespace_leave(void);
