#include "host/nic/verbs/multicast.h"

#include <errno.h>

#include "sched/shared_limit.h"

struct multicast_group *multicast_find(struct multicast_table *groups, uint32_t network,
                                       const union ibv_gid *gid)
{
    for (uint32_t i = 0; i < LIMIT_GROUPS; i++) {
        if (memcmp(&groups->gids[i], gid, sizeof(*gid)) == 0 && groups->groups[i].count &&
            groups->groups[i].network == network)
            return &groups->groups[i];
    }
    return NULL;
}

static bool have_same_account(const struct qp *a, const struct qp *b)
{
    return strcmp(a->context->vport.account, b->context->vport.account) == 0;
}

/* A group counts against the account of its first member. The group must have a member. */
static const struct qp *first_member(const struct multicast_group *group)
{
    struct qp *const *member = group->members;

    while (!*member)
        member++;
    return *member;
}

/* Returns NULL if the QP's account already holds as many groups as remain free. */
static struct multicast_group *start_group(struct multicast_table *groups, const struct qp *qp,
                                           const union ibv_gid *gid)
{
    uint32_t own = 1, used = 1, free_slot = 0;

    for (uint32_t i = LIMIT_GROUPS; i--;) {
        if (groups->groups[i].count) {
            used++;
            own += have_same_account(first_member(&groups->groups[i]), qp);
        } else {
            free_slot = i;
        }
    }
    if (!shared_limit_admits(own, used, LIMIT_GROUPS))
        return NULL;
    groups->gids[free_slot] = *gid;
    groups->groups[free_slot].network = qp->context->vport.network;
    return &groups->groups[free_slot];
}

static bool has_room_for(const struct multicast_group *group, const struct qp *qp)
{
    uint32_t own = 1;

    for (uint32_t i = 0; i < LIMIT_GROUP_MEMBERS; i++)
        own += group->members[i] && have_same_account(group->members[i], qp);
    return shared_limit_admits(own, group->count + 1, LIMIT_GROUP_MEMBERS);
}

/* With a NULL `qp`, finds a free slot. */
static struct qp **find_slot(struct multicast_group *group, const struct qp *qp)
{
    for (uint32_t i = 0; group && i < LIMIT_GROUP_MEMBERS; i++) {
        if (group->members[i] == qp)
            return &group->members[i];
    }
    return NULL;
}

int multicast_join(struct multicast_table *groups, struct qp *qp, const union ibv_gid *gid,
                   struct reason *reason)
{
    const struct vport *vport = &qp->context->vport;
    struct multicast_group *group = multicast_find(groups, vport->network, gid);

    if (!group && !(group = start_group(groups, qp, gid)))
        return reason_set(reason, -ENOMEM,
                          "account '%s' has as many multicast groups as are left; leave some",
                          vport->account);
    if (find_slot(group, qp))
        return 0;
    if (!has_room_for(group, qp))
        return reason_set(reason, -ENOMEM,
                          "account '%s' has as many places in this multicast group as are left",
                          vport->account);
    *find_slot(group, NULL) = qp;
    group->count++;
    qp->group_count++;
    return 0;
}

bool multicast_leave(struct multicast_group *group, struct qp *qp)
{
    struct qp **slot = find_slot(group, qp);

    if (!slot)
        return false;
    *slot = NULL;
    group->count--;
    qp->group_count--;
    return true;
}

void multicast_leave_all(struct multicast_table *groups, struct qp *qp)
{
    for (uint32_t i = 0; qp->group_count && i < LIMIT_GROUPS; i++)
        multicast_leave(&groups->groups[i], qp);
}
