/*
 * Multicast groups: which of this host's UD QPs receive a datagram that is sent to a group's GID.
 * Only the engine's thread uses the table.
 */
#pragma once

#include <infiniband/verbs.h>

#include "host/nic/verbs/qp.h"

struct multicast_group {
    uint32_t count; /* Zero if the slot is free. */
    uint32_t network;
    /*
     * The array may have gaps, so that a member keeps its index while a datagram is being
     * delivered.
     */
    struct qp *members[LIMIT_GROUP_MEMBERS];
};

struct multicast_table {
    /* Kept apart from the groups, so that a search reads few cache lines. */
    union ibv_gid gids[LIMIT_GROUPS];
    struct multicast_group groups[LIMIT_GROUPS];
};

/* Returns NULL if the group has no member. */
struct multicast_group *multicast_find(struct multicast_table *groups, uint32_t network,
                                       const union ibv_gid *gid);

/* Joining again does nothing. Returns 0, or -ENOMEM with the cause. */
int multicast_join(struct multicast_table *groups, struct qp *qp, const union ibv_gid *gid,
                   struct reason *reason);

/* Returns false if the QP is not a member. `group` may be NULL. */
bool multicast_leave(struct multicast_group *group, struct qp *qp);
void multicast_leave_all(struct multicast_table *groups, struct qp *qp);
