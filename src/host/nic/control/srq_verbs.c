#include "host/nic/control/srq_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/transport/xrc_select.h"
#include "host/nic/verbs/directory.h"
#include "host/nic/verbs/xrc.h"

static void add_references(struct srq *srq, int change)
{
    srq->pd->users += change;
    srq->segment->queues += change;
    if (srq->xrcd) {
        srq->xrcd->users += change;
        srq->cq->users += change;
    }
}

static void link_xrc_srq(void *argument)
{
    struct srq *srq = argument;

    directory_add_srq(srq->context->nic, srq);
}

int srq_verbs_create(const struct command *command)
{
    const struct create_srq_request *args = &command->request->create_srq;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, args->pd);
    struct xrcd *xrcd = args->is_xrc ? table_get(&context->xrcds, args->xrcd) : NULL;
    struct cq *cq = args->is_xrc ? table_get(&context->cqs, args->cq) : NULL;
    struct segment *segment;

    if (!pd || (args->is_xrc && (!xrcd || !cq)))
        return -ENOENT;
    if (!srq_capacity_is_valid(args->depth, args->max_sges, context_traits(context)))
        return -EINVAL;

    void *start = command_locate_queue(command, args->memory,
                                       srq_memory_size(args->depth, args->max_sges), &segment);
    int error =
        start ? command_reserve_handle(command, &context->srqs, "shared receive queues") : -EINVAL;
    if (error)
        return error;

    struct srq *srq = malloc(sizeof(*srq));
    if (!srq)
        return -ENOMEM;
    *srq = (struct srq){
        .memory = srq_memory_at(start, args->depth, args->max_sges),
        .depth = args->depth,
        .max_sges = args->max_sges,
        .pd = pd,
        .context = context,
        .segment = segment,
        .xrcd = xrcd,
        .cq = cq,
        .handle = command->reply->handle,
    };
    mr_lookup_init(&srq->lookup, pd, 0);
    event_source_init(&srq->async_event, command->reply->handle);
    list_init(&srq->selecting_qps);
    add_references(srq, 1);
    table_put(&context->srqs, command->reply->handle, srq);
    if (xrcd) {
        srq->number = directory_random_number();
        engine_call(context->engine, link_xrc_srq, srq);
        command->reply->number = srq->number;
    }
    return 0;
}

static struct srq *find(const struct command *command)
{
    return table_get(&command->context->srqs, command->request->handle);
}

static int move_ring(const struct command *command, struct srq *srq)
{
    const struct modify_srq_request *args = &command->request->modify_srq;
    struct segment *segment;

    if (!srq_capacity_is_valid(args->depth, srq->max_sges, context_traits(srq->context)))
        return -EINVAL;

    void *start = command_locate_queue(command, args->memory,
                                       srq_memory_size(args->depth, srq->max_sges), &segment);
    if (!start)
        return -EINVAL;
    srq->memory = srq_memory_at(start, args->depth, srq->max_sges);
    srq->memory.page->taken = srq->taken;
    srq->depth = args->depth;
    srq->segment->queues--;
    srq->segment = segment;
    segment->queues++;
    return 0;
}

/* Makes both changes or neither. */
static int change_attributes(const struct command *command)
{
    const struct modify_srq_request *args = &command->request->modify_srq;
    struct srq *srq = find(command);

    if (!srq)
        return -ENOENT;

    bool resizes = args->mask & IBV_SRQ_MAX_WR;
    uint32_t limit = args->mask & IBV_SRQ_LIMIT ? args->limit : srq->limit;
    if (limit > (resizes ? args->depth : srq->depth) || (resizes && move_ring(command, srq)))
        return -EINVAL;
    srq->limit = limit;
    return 0;
}

int srq_verbs_modify(const struct command *command)
{
    return command_run_on_engine(command, change_attributes);
}

static int get_limit(const struct command *command)
{
    const struct srq *srq = find(command);

    if (!srq)
        return -ENOENT;
    command->reply->number = srq->limit;
    return 0;
}

int srq_verbs_query(const struct command *command)
{
    return command_run_on_engine(command, get_limit);
}

static void unlink_srq(void *argument)
{
    struct srq *srq = argument;

    event_cancel(&srq->context->async_events, &srq->async_event);
    if (srq->xrcd) {
        xrc_deselect_all(srq);
        directory_remove_srq(srq->context->nic, srq);
    }
}

int srq_verbs_destroy(const struct command *command)
{
    struct srq *srq = find(command);

    if (!srq)
        return -ENOENT;
    if (srq->users)
        return -EBUSY;
    engine_call(command->context->engine, unlink_srq, srq);
    table_remove(&command->context->srqs, command->request->handle);
    add_references(srq, -1);
    free(srq);
    return 0;
}
