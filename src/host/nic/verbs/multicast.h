/* Multicast groups: which of the engine's UD QPs get a datagram that is sent to a group's GID. */
#pragma once

#include <infiniband/verbs.h>

#include "host/nic/verbs/qp.h"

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

/* Only the engine's thread calls these functions. */

/* NULL if the group has no member. */
struct multicast_group *multicast_find(struct multicast_table *groups, uint32_t network,
                                       const union ibv_gid *gid);
/* Joining again does nothing. Returns 0, or -ENOMEM with the cause. */
int multicast_join(struct multicast_table *groups, struct qp *qp, const union ibv_gid *gid,
                   struct reason *reason);

/* Returns false if the QP is not a member. `group` may be NULL. */
bool multicast_leave(struct multicast_group *group, struct qp *qp);
void multicast_leave_all(struct multicast_table *groups, struct qp *qp);
