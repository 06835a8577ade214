#include "host/nic/multicast.h"

#include <errno.h>

#include "abi/transport.h"
#include "host/nic/qp.h"

struct group *multicast_find(struct groups *groups, uint32_t network, const union ibv_gid *gid)
{
    for (uint32_t i = 0; i < LIMIT_GROUPS; i++) {
        if (memcmp(&groups->gids[i], gid, sizeof(*gid)) == 0 && groups->groups[i].count &&
            groups->groups[i].network == network)
            return &groups->groups[i];
    }
    return NULL;
}

static struct group *find_or_start(struct groups *groups, uint32_t network,
                                   const union ibv_gid *gid)
{
    struct group *group = multicast_find(groups, network, gid);

    for (uint32_t i = 0; !group && i < LIMIT_GROUPS; i++) {
        if (!groups->groups[i].count) {
            groups->gids[i] = *gid;
            group = &groups->groups[i];
            group->network = network;
        }
    }
    return group;
}

/* With no `qp`, it finds a gap. */
static struct qp **find_place(struct group *group, const struct qp *qp)
{
    for (uint32_t i = 0; group && i < LIMIT_GROUP_MEMBERS; i++) {
        if (group->members[i] == qp)
            return &group->members[i];
    }
    return NULL;
}

static bool leave(struct group *group, struct qp *qp)
{
    struct qp **place = find_place(group, qp);

    if (!place)
        return false;
    *place = NULL;
    group->count--;
    qp->group_count--;
    return true;
}

void multicast_detach_all(struct qp *qp)
{
    for (uint32_t i = 0; qp->group_count && i < LIMIT_GROUPS; i++)
        leave(&qp->context->engine->groups.groups[i], qp);
}

static int attach(const struct command *command)
{
    struct qp *qp = table_get(&command->context->qps, command->request->handle);

    if (!qp || qp->type != IBV_QPT_UD || !gid_is_multicast(&command->request->group))
        return -EINVAL;

    struct group *group = find_or_start(&qp->context->engine->groups, qp->context->seat.network,
                                        &command->request->group);
    if (!find_place(group, qp)) {
        struct qp **gap = find_place(group, NULL);

        if (!gap)
            return -ENOMEM;
        *gap = qp;
        group->count++;
        qp->group_count++;
    }
    command->reply->number = qp->group_count;
    return 0;
}

int multicast_attach(const struct command *command)
{
    struct context *context = command->context;
    int error = context_on_engine(command, attach);

    if (!error && context->seat.network)
        audience_announce(context->engine, &context->seat, &command->request->group);
    return error;
}

static int detach(const struct command *command)
{
    struct qp *qp = table_get(&command->context->qps, command->request->handle);

    if (!qp || !leave(multicast_find(&qp->context->engine->groups, qp->context->seat.network,
                                     &command->request->group),
                      qp))
        return -EINVAL;
    command->reply->number = qp->group_count;
    return 0;
}

int multicast_detach(const struct command *command)
{
    return context_on_engine(command, detach);
}
