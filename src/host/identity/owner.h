/* The owner of a connection or a tenant: a user, and the container that the user runs in. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The kernel gives no process this uid, so no caller covers an owner that has it. */
#define OWNER_NOBODY ((uid_t)-1)

struct owner {
    uid_t uid;
    uint64_t container; /* Identifies a PID namespace. Zero is the daemon's namespace. */
};

/*
 * Whether `caller` may act on what `other` owns. A user's rights extend into containers that run
 * under the user's uid. A container's rights end at the container, because root in a container can
 * take any uid.
 */
static inline bool owner_covers(struct owner caller, struct owner other)
{
    return caller.uid == other.uid && (!caller.container || caller.container == other.container);
}
