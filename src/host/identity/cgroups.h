/* The cgroups of clients, which rules go by. */
#pragma once

#include <sys/socket.h>

#include "config/settings.h"

#define CGROUPS_BYTES (16 * KIB)
#define CGROUP_EXAMPLES 3

/* Paths that clients have lately had, the newest first. Zeroed memory holds no path. */
struct cgroup_examples {
    char paths[CGROUP_EXAMPLES][RULE_CGROUP_SIZE];
};

/*
 * Reads the peer's /proc/PID/cgroup. Returns 0; or, with `cgroups` empty, a negative errno and the
 * cause if a rule could not be matched against that file.
 */
int cgroups_read(const struct ucred *peer, char cgroups[CGROUPS_BYTES], struct reason *reason);

/*
 * Returns -EINVAL, with the cause, if the settings name a cgroup and the daemon's cgroup namespace
 * would hide the paths of its clients.
 */
int cgroups_check_namespace(const struct rulebook *rulebook,
                            const struct operator_origins *operators_from, struct reason *reason);

/* Notes the deepest of the paths in `cgroups`. */
void cgroup_examples_add(struct cgroup_examples *examples, const char *cgroups);
