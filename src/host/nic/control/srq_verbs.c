#include "host/nic/control/srq_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/verbs/srq.h"

int srq_verbs_create(const struct command *command)
{
    const struct create_srq_request *args = &command->request->create_srq;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, args->pd);
    struct segment *segment;

    if (!pd)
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
    };
    mr_lookup_init(&srq->lookup, pd, 0);
    event_source_init(&srq->async_event, command->reply->handle);
    pd->users++;
    segment->queues++;
    table_put(&context->srqs, command->reply->handle, srq);
    return 0;
}

static struct srq *find(const struct command *command)
{
    return table_get(&command->context->srqs, command->request->handle);
}

static int set_limit(const struct command *command)
{
    struct srq *srq = find(command);

    if (!srq)
        return -ENOENT;
    if (command->request->srq_limit > srq->depth)
        return -EINVAL;
    srq->limit = command->request->srq_limit;
    return 0;
}

int srq_verbs_arm(const struct command *command)
{
    return command_run_on_engine(command, set_limit);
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

static void withdraw_events(void *argument)
{
    struct srq *srq = argument;

    event_cancel(&srq->context->async_events, &srq->async_event);
}

int srq_verbs_destroy(const struct command *command)
{
    struct srq *srq = find(command);

    if (!srq)
        return -ENOENT;
    if (srq->users)
        return -EBUSY;
    engine_call(command->context->engine, withdraw_events, srq);
    table_remove(&command->context->srqs, command->request->handle);
    srq->pd->users--;
    srq->segment->queues--;
    free(srq);
    return 0;
}
