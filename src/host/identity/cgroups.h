/*
 * Reads a client's cgroups from /proc, for the rules that assign accounts by cgroup. Any thread may
 * call these functions. The registry's lock protects the daemon's one `struct cgroup_examples`.
 */
#pragma once

#include <sys/socket.h>

#include "config/settings.h"

#define CGROUPS_BYTES (16 * KIB)
#define CGROUP_EXAMPLES 3

/*
 * Cgroup paths of recent clients, newest first, which help an operator to write a rule. Zeroed
 * memory holds no path.
 */
struct cgroup_examples {
    char paths[CGROUP_EXAMPLES][RULE_CGROUP_SIZE];
};

/*
 * Reads the peer's /proc/PID/cgroup. Returns 0; or a negative errno with the cause, and `cgroups`
 * empty, if the file is unreadable or its paths lie outside the daemon's cgroup namespace.
 */
int cgroups_read(const struct ucred *peer, char cgroups[CGROUPS_BYTES], struct reason *reason);

/*
 * Returns -EINVAL, with the cause, if the settings name a cgroup and the daemon's cgroup namespace
 * would hide the paths of its clients.
 */
int cgroups_check_namespace(const struct rulebook *rulebook,
                            const struct operator_origins *operators_from, struct reason *reason);

/* Makes the deepest path in `cgroups` the newest example. */
void cgroup_examples_add(struct cgroup_examples *examples, const char *cgroups);
