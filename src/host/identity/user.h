/*
 * Looks up the user and the groups behind a connection. Each session's thread calls this without
 * holding a lock, because NSS may wait for the network.
 */
#pragma once

#include <sys/socket.h>

#include "abi/limits.h"

struct user {
    uid_t uid; /* For a subordinate uid, this is the uid of its owner. */
    char name[LIMIT_NAME_SIZE];
    gid_t *gids; /* The process's groups and, for a subordinate uid, the groups of its owner. */
    size_t gid_count;
};

/* Returns 0, after which the caller frees `gids`, or a negative errno. */
int user_find(struct user *user, int socket, const struct ucred *peer);

/* Like user_find(), for the user of that name or number, with the groups that a login gives. */
int user_find_by_name(struct user *user, const char *name);
