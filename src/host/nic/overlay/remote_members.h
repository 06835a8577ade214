/*
 * Which other hosts have members of which multicast groups. A host announces a group to the other
 * hosts of the network when a QP attaches, and again every few seconds. An entry that is not
 * announced again expires. The table belongs to the engine's thread.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/clock.h"

#define REMOTE_MEMBERS_SIZE 4096
#define REMOTE_MEMBERS_REFRESH_NS (2 * SECOND)
/* An announcement is an empty datagram to the group, addressed to QP 0, which RoCE does not use. */
#define ANNOUNCEMENT_QPN 0

struct remote_member {
    uint32_t network;
    uint64_t until_ns;
    union ibv_gid group, host;
};

struct remote_members {
    uint32_t limit; /* No entry from this index on has ever been used. */
    uint64_t incomplete_until_ns;
    struct remote_member hosts[REMOTE_MEMBERS_SIZE];
};

/* Records an announcement. If the table has no room, it stops being complete. */
void remote_members_refresh(struct remote_members *remote_members, struct remote_member announced,
                            uint64_t now_ns);

/*
 * Call this when announcements may have been missed. The table is complete again once every host
 * has had time to repeat its announcements.
 */
static inline void remote_members_distrust(struct remote_members *remote_members, uint64_t now_ns)
{
    remote_members->incomplete_until_ns = now_ns + REMOTE_MEMBERS_REFRESH_NS + SECOND;
}

/* While the table is incomplete, a multicast datagram must go to every host of its network. */
static inline bool remote_members_are_complete(const struct remote_members *remote_members,
                                               uint64_t now_ns)
{
    return now_ns >= remote_members->incomplete_until_ns;
}

/*
 * Returns the first host of the group at or after `*index`, and sets `*index` to that entry.
 * Returns NULL if there is none.
 */
const union ibv_gid *remote_members_next(const struct remote_members *remote_members,
                                         uint32_t network, const union ibv_gid *group,
                                         uint32_t *index, uint64_t now_ns);
