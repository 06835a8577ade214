#include "host/nic/control/ud_verbs.h"

#include <errno.h>

#include "host/nic/control/address.h"
#include "host/nic/link/tunnel.h"

int ud_verbs_find_path(const struct command *command)
{
    const struct ibv_ah_attr *path = &command->request->path;
    const struct context *context = command->context;

    if (!path->is_global || path->port_num != 1 ||
        path->grh.sgid_index >= context->tenant->port->description.gid_count)
        return -EINVAL;
    command->reply->number =
        !context->vport.network && address_is_local(context->tenant->port, path);
    return 0;
}

static int attach(const struct command *command)
{
    struct context *context = command->context;
    struct qp *qp = table_get(&context->qps, command->request->handle);

    if (!qp)
        return -ENOENT;
    /* Only a virtual network has broadcast. */
    if (qp->type != IBV_QPT_UD ||
        !(context->vport.network ? gid_is_group : gid_is_multicast)(&command->request->group))
        return -EINVAL;

    int error = multicast_join(&context->nic->groups, qp, &command->request->group,
                               &command->reply->reason);
    if (!error)
        command->reply->number = qp->group_count;
    return error;
}

int ud_verbs_attach_group(const struct command *command)
{
    struct context *context = command->context;
    int error = command_run_on_engine(command, attach);

    if (!error && context->vport.network)
        tunnel_announce_group(&context->nic->overlay, &context->vport, &command->request->group);
    return error;
}

static int detach(const struct command *command)
{
    struct qp *qp = table_get(&command->context->qps, command->request->handle);

    if (!qp)
        return -ENOENT;
    if (!multicast_leave(multicast_find(&qp->context->nic->groups, qp->context->vport.network,
                                        &command->request->group),
                         qp))
        return -EINVAL;
    command->reply->number = qp->group_count;
    return 0;
}

int ud_verbs_detach_group(const struct command *command)
{
    return command_run_on_engine(command, detach);
}

struct group_list {
    const struct multicast_table *groups;
    uint32_t count;
    struct vport vports[LIMIT_GROUPS];
    union ibv_gid gids[LIMIT_GROUPS];
};

static void list_groups(void *argument)
{
    struct group_list *list = argument;

    for (uint32_t i = 0; i < LIMIT_GROUPS; i++) {
        const struct multicast_group *group = &list->groups->groups[i];

        for (uint32_t j = 0; group->count && group->network && j < LIMIT_GROUP_MEMBERS; j++) {
            if (group->members[j] && qp_is_ready(group->members[j])) {
                list->vports[list->count] = group->members[j]->context->vport;
                list->gids[list->count++] = list->groups->gids[i];
                break;
            }
        }
    }
}

void ud_verbs_announce_groups(struct nic *nic)
{
    struct group_list list = {.groups = &nic->groups};

    engine_call(nic->engine, list_groups, &list);
    for (uint32_t i = 0; i < list.count; i++)
        tunnel_announce_group(&nic->overlay, &list.vports[i], &list.gids[i]);
}
