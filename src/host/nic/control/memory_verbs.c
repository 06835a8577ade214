#include "host/nic/control/memory_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/memory/kernel_copy.h"
#include "host/nic/verbs/mw.h"

/* The device cannot make memory persistent, so no region allows a FLUSH to persistence. */
#define KNOWN_ACCESS                                                                     \
    (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_MW_BIND | ACCESS_FLUSH_GLOBAL | \
     IBV_ACCESS_ON_DEMAND)

int memory_verbs_share(const struct command *command)
{
    struct table *segments = &command->context->segments;
    struct segment *segment;

    if (command->received->count != 1)
        return -EINVAL;
    if (command->request->share.stays_unsealed && !command->context->peer.is_operator)
        return -EPERM;

    int error = command_reserve_handle(command, segments, "shared mappings");
    if (!error)
        error = segment_map(command->received->fds[0], &command->request->share,
                            command->context->peer.pid, &segment);
    if (error)
        return error;
    table_put(segments, command->reply->handle, segment);
    command->context->shared_bytes += segment->size;
    return 0;
}

int memory_verbs_unshare(const struct command *command)
{
    struct context *context = command->context;
    struct segment *segment = table_get(&context->segments, command->request->handle);

    if (!segment)
        return -ENOENT;
    if (segment->queues)
        return -EBUSY;
    list_for_each (mr, &segment->mrs, struct mr, segment_link)
        mr_set_segment(mr, NULL, UNMAPPED_NOT_BUSY);
    table_remove(&context->segments, command->request->handle);
    context->shared_bytes -= segment->size;
    engine_sync(context->engine);
    segment_unmap(segment);
    return 0;
}

int memory_verbs_alloc_pd(const struct command *command)
{
    static _Atomic uint32_t last_number;
    struct context *context = command->context;
    int error = command_reserve_handle(command, &context->pds, "protection domains");

    if (error)
        return error;

    struct pd *pd = calloc(1, sizeof(*pd));
    if (!pd)
        return -ENOMEM;
    pd->space = &context->memory;
    pd->number = ++last_number;
    table_put(&context->pds, command->reply->handle, pd);
    return 0;
}

int memory_verbs_dealloc_pd(const struct command *command)
{
    struct table *pds = &command->context->pds;
    struct pd *pd = table_get(pds, command->request->handle);

    if (!pd)
        return -ENOENT;
    if (pd->users)
        return -EBUSY;
    table_remove(pds, command->request->handle);
    free(pd);
    return 0;
}

/* Adds a copy of `initial` under a new key, and replies with the handle and the key. */
static int mr_add(const struct command *command, const struct mr *initial)
{
    struct context *context = command->context;
    int error = command_reserve_handle(command, &context->mrs, "memory regions and windows");

    if (error)
        return error;

    struct mr *mr = malloc(sizeof(*mr));
    if (!mr)
        return -ENOMEM;
    *mr = *initial;
    mr->handle = command->reply->handle;
    list_init(&mr->segment_link);
    mr->pd->users++;
    table_put(&context->mrs, command->reply->handle, mr);
    mr_link(&context->memory, mr);
    command->reply->number = mr->key;
    return 0;
}

static void mr_remove(struct context *context, uint32_t handle)
{
    mr_unlink(&context->memory, table_get(&context->mrs, handle));
    table_remove(&context->mrs, handle);
}

static bool has_valid_size(const struct register_mr_request *args)
{
    if (region_is_null(args->size, args->access))
        return args->access == IBV_ACCESS_LOCAL_WRITE;
    return args->size <= LIMIT_REGION_BYTES || region_is_implicit(args->size, args->access);
}

static bool is_valid(const struct register_mr_request *args)
{
    return !(args->access & ~KNOWN_ACCESS) && has_valid_size(args) &&
           args->cause < UNMAPPED_CAUSE_COUNT &&
           (!(args->access & NEEDS_LOCAL_WRITE) || (args->access & IBV_ACCESS_LOCAL_WRITE)) &&
           range_fits(args->address, args->size, UINT64_MAX) &&
           range_fits(args->iova, args->size, UINT64_MAX);
}

static void describe(struct mr *mr, struct pd *pd, const struct register_mr_request *args)
{
    mr->pd = pd;
    mr->access = args->access;
    mr->iova = args->iova;
    mr->size = args->size;
    mr->address = args->address;
}

static void count_registered(struct context *context, uint64_t change_bytes)
{
    context->registered_bytes += change_bytes;
    context->tenant->objects.registered_bytes += change_bytes;
}

int memory_verbs_register_mr(const struct command *command)
{
    const struct register_mr_request *args = &command->request->register_mr;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, args->pd);
    struct mr initial = {0};

    if (!pd)
        return -ENOENT;
    if (!is_valid(args))
        return -EINVAL;
    initial.cause = args->cause;
    describe(&initial, pd, args);

    int error = mr_add(command, &initial);
    if (error)
        return error;
    mr_count_bytes(&initial, 1);
    context->tenant->objects.mrs++;
    count_registered(context, region_counted_bytes(args->size));
    return 0;
}

static struct mr *find_region(const struct context *context, uint32_t handle)
{
    struct mr *mr = table_get(&context->mrs, handle);

    return mr && !mr->mw_type ? mr : NULL;
}

static int change_region(const struct command *command)
{
    const struct register_mr_request *args = &command->request->register_mr;
    struct context *context = command->context;
    struct mr *mr = find_region(context, command->request->handle);
    struct pd *pd = table_get(&context->pds, args->pd);

    if (!mr || !pd)
        return -ENOENT;
    if (!is_valid(args))
        return -EINVAL;
    if (mr->bound_mws)
        return -EBUSY;
    if (!args->keeps_pages || args->address != mr->address || args->size != mr->size)
        mr_set_segment(mr, NULL, args->cause);
    mr_count_bytes(mr, -1);
    mr->pd->users--;
    pd->users++;
    count_registered(context, region_counted_bytes(args->size) - region_counted_bytes(mr->size));
    describe(mr, pd, args);
    mr_count_bytes(mr, 1);
    return 0;
}

int memory_verbs_reregister_mr(const struct command *command)
{
    return command_run_on_engine(command, change_region);
}

int memory_verbs_attach_mr(const struct command *command)
{
    const struct attach_mr_request *args = &command->request->attach_mr;
    struct mr *mr = find_region(command->context, args->mr);
    struct segment *segment = table_get(&command->context->segments, args->segment);

    if (!mr || (!segment && args->segment != NO_HANDLE))
        return -ENOENT;
    if (args->cause >= UNMAPPED_CAUSE_COUNT)
        return -EINVAL;
    if (mr->size == WHOLE_ADDRESS_SPACE)
        return -EINVAL;
    mr_set_segment(mr, segment ? segment : mr->segment, args->cause);
    return 0;
}

static int unlink_region(const struct command *command)
{
    if (find_region(command->context, command->request->handle)->bound_mws)
        return -EBUSY;
    mr_remove(command->context, command->request->handle);
    return 0;
}

int memory_verbs_deregister_mr(const struct command *command)
{
    struct context *context = command->context;
    struct mr *mr = find_region(context, command->request->handle);

    if (!mr)
        return -ENOENT;

    /*
     * The engine reaches a region only through a QP or an XRC SRQ, so a context with neither needs
     * no engine_call().
     */
    int error = context->qps.count || context->srqs.count
                    ? command_run_on_engine(command, unlink_region)
                    : unlink_region(command);
    if (error)
        return error;
    mr_count_bytes(mr, -1);
    list_remove(&mr->segment_link);
    mr->pd->users--;
    context->tenant->objects.mrs--;
    count_registered(context, -region_counted_bytes(mr->size));
    free(mr);
    return 0;
}

int memory_verbs_alloc_mw(const struct command *command)
{
    const struct alloc_mw_request *args = &command->request->alloc_mw;
    struct pd *pd = table_get(&command->context->pds, args->pd);

    if (!pd)
        return -ENOENT;
    if (args->type != IBV_MW_TYPE_1 && args->type != IBV_MW_TYPE_2)
        return -EINVAL;
    return mr_add(command, &(struct mr){.pd = pd, .mw_type = args->type});
}

static void unlink_mw(void *argument)
{
    mw_invalidate(argument);
}

int memory_verbs_dealloc_mw(const struct command *command)
{
    struct context *context = command->context;
    struct mr *mw = table_get(&context->mrs, command->request->handle);

    if (!mw || !mw->mw_type)
        return -ENOENT;
    mw->pd->users--;
    mr_remove(context, command->request->handle);
    engine_call(context->engine, unlink_mw, mw);
    free(mw);
    return 0;
}

int memory_verbs_add_bounce(const struct command *command)
{
    if (command->received->count != 1)
        return -EINVAL;
    return staging_add_large_buffer(&command->context->memory.staging, command->received->fds[0]);
}

int memory_verbs_enable_kernel_copies(const struct command *command)
{
    struct context *context = command->context;
    struct kernel_copier *copier = &context->memory.kernel_copier;

    if (copier->cause == STAGING_NONE || context->mrs.count)
        return -EINVAL;
    if (context->peer.is_operator)
        kernel_copy_enable(&context->memory, context->peer.pid, command->request->page_address);
    else
        copier->cause = STAGING_NOT_OPERATOR;
    command->reply->number = copier->cause;
    return 0;
}
