#include "host/nic/memory.h"

#include <errno.h>
#include <stdlib.h>

#define KNOWN_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_MW_BIND)

static struct mr *_Atomic *bucket_of(const struct context *context, uint32_t key)
{
    return &context->keys[key / (KEY_TAG_MASK + 1) % KEY_BUCKETS];
}

struct mr *mr_find(const struct context *context, uint32_t key)
{
    struct mr *mr = *bucket_of(context, key);

    while (mr && ((mr->key ^ key) & ~KEY_TAG_MASK))
        mr = mr->next_in_bucket;
    return mr;
}

void mr_remove(struct context *context, uint32_t handle)
{
    struct mr *mr = table_get(&context->mrs, handle);
    struct mr *_Atomic *link = bucket_of(context, mr->key);

    while (*link != mr)
        link = &(*link)->next_in_bucket;
    *link = mr->next_in_bucket;
    table_remove(&context->mrs, handle);
}

const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range, uint32_t access)
{
    const struct mr *mr = mr_find(pd->context, range->lkey);

    if (unlikely(!mr || mr->key != range->lkey || mr->pd != pd || (access & ~mr->access) ||
                 (mr->mw_type && !(access & REMOTE_ACCESS)) ||
                 !range_fits(range->addr - mr->iova, range->length, mr->size)))
        return NULL;
    return mr;
}

uint64_t mr_overlap(const struct mr *mr, const struct segment *segment, uint64_t *offset)
{
    uint64_t start = max_u64(mr->address, segment->address);
    uint64_t end = min_u64(mr->address + mr->size, segment->address + segment->size);

    *offset = start - mr->address;
    return end > start ? end - start : 0;
}

static uint64_t moved_bytes(const struct mr *mr, const struct segment *segment)
{
    uint64_t offset;

    return mr_overlap(mr, segment, &offset);
}

static void detach(struct mr *mr)
{
    if (!mr->segment)
        return;
    mr->pd->context->tenant->held.moved_bytes -= moved_bytes(mr, mr->segment);
    mr->segment = NULL;
    list_remove(&mr->segment_link);
}

int memory_share(const struct command *command)
{
    struct table *segments = &command->context->segments;
    struct segment *segment;

    if (command->received->count != 1)
        return -EINVAL;

    int error = context_reserve(command, segments, "shared mappings");
    if (!error)
        error = segment_map(command->received->fds[0], &command->request->share, &segment);
    if (error)
        return error;
    table_put(segments, command->reply->handle, segment);
    command->context->shared_bytes += segment->size;
    return 0;
}

int memory_unshare(const struct command *command)
{
    struct context *context = command->context;
    struct segment *segment = table_get(&context->segments, command->request->handle);

    if (!segment)
        return -EINVAL;
    if (segment->queues)
        return -EBUSY;
    list_for_each (mr, &segment->mrs, struct mr, segment_link)
        detach(mr);
    table_remove(&context->segments, command->request->handle);
    context->shared_bytes -= segment->size;
    engine_sync(context->engine);
    segment_unmap(segment);
    return 0;
}

int pd_alloc(const struct command *command)
{
    struct context *context = command->context;
    int error = context_reserve(command, &context->pds, "protection domains");

    if (error)
        return error;

    struct pd *pd = calloc(1, sizeof(*pd));
    if (!pd)
        return -ENOMEM;
    pd->context = context;
    table_put(&context->pds, command->reply->handle, pd);
    return 0;
}

int pd_dealloc(const struct command *command)
{
    struct table *pds = &command->context->pds;
    struct pd *pd = table_get(pds, command->request->handle);

    if (!pd)
        return -EINVAL;
    if (pd->users)
        return -EBUSY;
    table_remove(pds, command->request->handle);
    free(pd);
    return 0;
}

/* All 32 bits are random, so that a key tells a peer nothing of any other. */
static uint32_t make_key(const struct context *context)
{
    uint32_t key;

    do
        key = arc4random();
    while (key <= KEY_TAG_MASK || key >= ~KEY_TAG_MASK || mr_find(context, key));
    return key;
}

int mr_add(const struct command *command, const struct mr *model)
{
    struct context *context = command->context;
    int error = context_reserve(command, &context->mrs, "memory regions and windows");

    if (error)
        return error;

    struct mr *mr = malloc(sizeof(*mr));
    if (!mr)
        return -ENOMEM;
    *mr = *model;
    mr->key = make_key(context);
    mr->next_in_bucket = *bucket_of(context, mr->key);
    list_init(&mr->segment_link);
    mr->pd->users++;
    table_put(&context->mrs, command->reply->handle, mr);
    *bucket_of(context, mr->key) = mr;
    command->reply->number = mr->key;
    return 0;
}

static bool is_sound(const struct register_mr_request *asked)
{
    return !(asked->access & ~KNOWN_ACCESS) && asked->size <= LIMIT_REGION_BYTES &&
           (!(asked->access & NEEDS_LOCAL_WRITE) || (asked->access & IBV_ACCESS_LOCAL_WRITE)) &&
           range_fits(asked->address, asked->size, UINT64_MAX) &&
           range_fits(asked->iova, asked->size, UINT64_MAX);
}

static void describe(struct mr *mr, struct pd *pd, const struct register_mr_request *asked)
{
    mr->pd = pd;
    mr->access = asked->access;
    mr->iova = asked->iova;
    mr->size = asked->size;
    mr->address = asked->address;
}

static void count_registered(struct context *context, uint64_t change_bytes)
{
    context->registered_bytes += change_bytes;
    context->tenant->held.registered_bytes += change_bytes;
}

int mr_register(const struct command *command)
{
    const struct register_mr_request *asked = &command->request->register_mr;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, asked->pd);
    struct mr model = {0};

    if (!pd || !is_sound(asked))
        return -EINVAL;
    describe(&model, pd, asked);

    int error = mr_add(command, &model);
    if (error)
        return error;
    context->tenant->held.mrs++;
    count_registered(context, asked->size);
    return 0;
}

static struct mr *find_region(const struct context *context, uint32_t handle)
{
    struct mr *mr = table_get(&context->mrs, handle);

    return mr && !mr->mw_type ? mr : NULL;
}

static int change_region(const struct command *command)
{
    const struct register_mr_request *asked = &command->request->register_mr;
    struct context *context = command->context;
    struct mr *mr = find_region(context, command->request->handle);
    struct pd *pd = table_get(&context->pds, asked->pd);

    if (!mr || !pd || !is_sound(asked))
        return -EINVAL;
    if (mr->bound_mws)
        return -EBUSY;
    if (asked->address != mr->address || asked->size != mr->size)
        detach(mr);
    mr->pd->users--;
    pd->users++;
    count_registered(context, asked->size - mr->size);
    describe(mr, pd, asked);
    return 0;
}

int mr_reregister(const struct command *command)
{
    return context_on_engine(command, change_region);
}

int mr_attach(const struct command *command)
{
    struct context *context = command->context;
    struct mr *mr = find_region(context, command->request->attach_mr.mr);
    struct segment *segment = table_get(&context->segments, command->request->attach_mr.segment);

    if (!mr || !segment || mr->segment)
        return -EINVAL;
    list_append(&segment->mrs, &mr->segment_link);
    context->tenant->held.moved_bytes += moved_bytes(mr, segment);
    mr->segment = segment;
    return 0;
}

static int unlink_region(const struct command *command)
{
    if (find_region(command->context, command->request->handle)->bound_mws)
        return -EBUSY;
    mr_remove(command->context, command->request->handle);
    return 0;
}

int mr_deregister(const struct command *command)
{
    struct context *context = command->context;
    struct mr *mr = find_region(context, command->request->handle);

    if (!mr)
        return -EINVAL;

    /* Only a QP can lead the engine to a region. */
    int error =
        context->qps.count ? context_on_engine(command, unlink_region) : unlink_region(command);
    if (error)
        return error;
    detach(mr);
    mr->pd->users--;
    context->tenant->held.mrs--;
    count_registered(context, -mr->size);
    free(mr);
    return 0;
}
