/* Multicast groups: which of the engine's UD QPs get a datagram that is sent to a group's GID. */
#pragma once

#include <infiniband/verbs.h>

#include "abi/limits.h"

struct command;
struct qp;

struct multicast_group {
    uint32_t count; /* Zero: the slot is free. */
    uint32_t network;
    /* With gaps, so that a member keeps its place while a datagram is being handed round. */
    struct qp *members[LIMIT_GROUP_MEMBERS];
};

struct multicast_table {
    union ibv_gid gids[LIMIT_GROUPS]; /* Apart, for a quick search. */
    struct multicast_group groups[LIMIT_GROUPS];
};

int multicast_attach(const struct command *command);
int multicast_detach(const struct command *command);

/* The rest run on the engine's thread. */

/* NULL if the group has no member. */
struct multicast_group *multicast_find(struct multicast_table *groups, uint32_t network,
                                       const union ibv_gid *gid);
void multicast_detach_all(struct qp *qp);
