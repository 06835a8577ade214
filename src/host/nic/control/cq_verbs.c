#include "host/nic/control/cq_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/verbs/cq.h"

int cq_verbs_create_channel(const struct command *command)
{
    struct context *context = command->context;
    int error = command_reserve_handle(command, &context->channels, "completion channels");

    if (error)
        return error;

    struct comp_channel *channel = calloc(1, sizeof(*channel));
    if (!channel)
        return -ENOMEM;
    error = event_queue_open(&channel->events, context->engine, command->sent);
    if (error)
        free(channel);
    else
        table_put(&context->channels, command->reply->handle, channel);
    return error;
}

int cq_verbs_lend_channel(const struct command *command)
{
    const struct comp_channel *channel =
        table_get(&command->context->channels, command->request->handle);

    return channel ? command_pass_copy(command, channel->events.fd) : -ENOENT;
}

int cq_verbs_destroy_channel(const struct command *command)
{
    struct table *channels = &command->context->channels;
    struct comp_channel *channel = table_get(channels, command->request->handle);

    if (!channel)
        return -ENOENT;
    if (channel->users)
        return -EBUSY;
    table_remove(channels, command->request->handle);
    event_queue_close(&channel->events);
    free(channel);
    return 0;
}

int cq_verbs_create(const struct command *command)
{
    const struct create_cq_request *args = &command->request->create_cq;
    struct context *context = command->context;
    struct comp_channel *channel = table_get(&context->channels, args->channel);
    struct segment *segment;

    if (!channel && args->channel != NO_HANDLE)
        return -ENOENT;
    if (args->depth > context_traits(context)->max_cqe)
        return -EINVAL;

    void *start =
        command_locate_queue(command, args->memory, cq_memory_size(args->depth), &segment);
    int error =
        start ? command_reserve_handle(command, &context->cqs, "completion queues") : -EINVAL;
    if (error)
        return error;

    struct cq *cq = malloc(sizeof(*cq));
    if (!cq)
        return -ENOMEM;
    *cq = (struct cq){
        .memory = cq_memory_at(start, args->depth),
        .channel = channel,
        .context = context,
        .is_timestamped = args->is_timestamped,
        .segment = segment,
        .ring_segment = segment,
    };
    cq_init_events(cq, command->reply->handle);
    /* One reference is for the CQ's page, and one for its ring. */
    segment->queues += 2;
    if (channel)
        channel->users++;
    context->tenant->objects.cqs++;
    table_put(&context->cqs, command->reply->handle, cq);
    return 0;
}

/* The library moves the completions that it has not polled to the new ring. */
static int switch_ring(const struct command *command)
{
    const struct grow_cq_request *args = &command->request->grow_cq;
    struct cq *cq = table_get(&command->context->cqs, command->request->handle);
    struct segment *segment;

    if (!cq)
        return -ENOENT;
    if (args->depth > context_traits(command->context)->max_cqe ||
        args->depth <= cq->memory.ring.mask)
        return -EINVAL;

    void *start =
        command_locate_queue(command, args->memory, cq_memory_size(args->depth), &segment);
    if (!start)
        return -EINVAL;
    cq->memory.ring = cq_memory_at(start, args->depth).ring;
    cq->ring_segment->queues--;
    cq->ring_segment = segment;
    segment->queues++;
    command->reply->number = cq->next;
    return 0;
}

int cq_verbs_grow(const struct command *command)
{
    return command_run_on_engine(command, switch_ring);
}

static int set_moderation(const struct command *command)
{
    struct cq *cq = table_get(&command->context->cqs, command->request->handle);

    if (!cq)
        return -ENOENT;
    cq_set_moderation(cq, command->request->moderate_cq);
    return 0;
}

int cq_verbs_moderate(const struct command *command)
{
    return command_run_on_engine(command, set_moderation);
}

static void unlink_cq(void *argument)
{
    cq_stop(argument);
}

int cq_verbs_destroy(const struct command *command)
{
    struct context *context = command->context;
    struct cq *cq = table_get(&context->cqs, command->request->handle);

    if (!cq)
        return -ENOENT;
    if (cq->users)
        return -EBUSY;
    table_remove(&context->cqs, command->request->handle);
    engine_call(context->engine, unlink_cq, cq);
    cq->segment->queues--;
    cq->ring_segment->queues--;
    if (cq->channel)
        cq->channel->users--;
    context->tenant->objects.cqs--;
    free(cq);
    return 0;
}
