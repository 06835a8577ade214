/* Whom a connection or a tenant belongs to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The kernel gives no process this uid, so an owner with this uid is covered by no caller. */
#define OWNER_NOBODY ((uid_t)-1)

struct owner {
    uid_t uid;
    uint64_t container; /* Names a PID namespace. Zero is the daemon's own. */
};

/*
 * A user's rights reach into containers that run under the user's uid. A container's rights end at
 * the container, because root in a container can take any uid.
 */
static inline bool owner_covers(struct owner caller, struct owner other)
{
    return caller.uid == other.uid && (!caller.container || caller.container == other.container);
}
