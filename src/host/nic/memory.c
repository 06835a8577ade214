#include "host/nic/memory.h"

#include <errno.h>
#include <stdlib.h>

#define KNOWN_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS | IBV_ACCESS_MW_BIND)

/*
 * Costs, in bytes of a staged or kernel copy. Pages are moved once the copies that this would have
 * saved cost as much as the move, so the total is at most twice the best that was possible.
 */
#define COST_PER_ACCESS (8 * KIB)
#define MOVE_COST_PER_BYTE 16
#define LEAST_MOVE_COST MIB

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

/* Enters a region's bytes in the status (`sign` is 1), or takes them out (-1). */
static void count_paths(const struct mr *mr, int sign)
{
    struct context *context = mr->pd->context;
    uint64_t offset, mapped = mr->segment ? mr_overlap(mr, mr->segment, &offset) : 0;

    context->tenant->objects.moved_bytes += sign * mapped;
    context->unmapped_bytes[mr->cause] += sign * (mr->size - mapped);
}

void memory_describe_paths(const struct context *context, struct tenant_status *row)
{
    enum staging_cause staging_cause = context->kernel_copier.cause;

    for (enum unmapped_cause cause = 0; cause < UNMAPPED_CAUSE_COUNT; cause++) {
        uint64_t size = context->unmapped_bytes[cause];

        row->unmapped_bytes[cause] += size;
        if (staging_cause != STAGING_NONE)
            row->staged_bytes[staging_cause] += size;
    }
}

/* `segment` may be NULL. */
static void set_path(struct mr *mr, struct segment *segment, enum unmapped_cause cause)
{
    count_paths(mr, -1);
    list_remove(&mr->segment_link);
    if (segment)
        list_append(&segment->mrs, &mr->segment_link);
    if (mr->segment != segment)
        mr->unmapped_cost = mr->reported_cost = 0;
    mr->segment = segment;
    mr->cause = cause;
    count_paths(mr, 1);
}

/* A region is reported again each time that its cost doubles, since an obstacle may have gone. */
void mr_note_unmapped_access(struct mr *region, uint32_t size)
{
    struct context *context = region->pd->context;
    enum unmapped_cause cause = region->cause;
    uint64_t cost =
        atomic_load_explicit(&region->unmapped_cost, memory_order_relaxed) + size + COST_PER_ACCESS;
    uint64_t move_cost =
        clamp_u64(MOVE_COST_PER_BYTE * region->size, LEAST_MOVE_COST, region->size + GIB);

    atomic_store_explicit(&region->unmapped_cost, cost, memory_order_relaxed);
    if (cost < max_u64(move_cost, 2 * region->reported_cost) ||
        (cause != UNMAPPED_NOT_BUSY && cause != UNMAPPED_PINS && cause != UNMAPPED_LIMIT))
        return;
    region->reported_cost = cost;
    context->page->busy_regions[context->busy_regions_posted++ % BUSY_REGION_SLOTS] =
        region->handle;
    context->page->busy_regions_posted = context->busy_regions_posted;
    staging_wake_copier(&context->staging);
}

int memory_share(const struct command *command)
{
    struct table *segments = &command->context->segments;
    struct segment *segment;

    if (command->received->count != 1)
        return -EINVAL;
    if (command->request->share.stays_unsealed && !command->context->peer.is_operator)
        return -EPERM;

    int error = context_reserve(command, segments, "shared mappings");
    if (!error)
        error = segment_map(command->received->fds[0], &command->request->share,
                            command->context->peer.pid, &segment);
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
        set_path(mr, NULL, UNMAPPED_NOT_BUSY);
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
    mr->handle = command->reply->handle;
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
           asked->cause < UNMAPPED_CAUSE_COUNT &&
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
    context->tenant->objects.registered_bytes += change_bytes;
}

int mr_register(const struct command *command)
{
    const struct register_mr_request *asked = &command->request->register_mr;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, asked->pd);
    struct mr model = {0};

    if (!pd || !is_sound(asked))
        return -EINVAL;
    model.cause = asked->cause;
    describe(&model, pd, asked);

    int error = mr_add(command, &model);
    if (error)
        return error;
    count_paths(&model, 1);
    context->tenant->objects.mrs++;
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
    if (!asked->keeps_pages || asked->address != mr->address || asked->size != mr->size)
        set_path(mr, NULL, asked->cause);
    count_paths(mr, -1);
    mr->pd->users--;
    pd->users++;
    count_registered(context, asked->size - mr->size);
    describe(mr, pd, asked);
    count_paths(mr, 1);
    return 0;
}

int mr_reregister(const struct command *command)
{
    return context_on_engine(command, change_region);
}

int mr_attach(const struct command *command)
{
    const struct attach_mr_request *asked = &command->request->attach_mr;
    struct mr *mr = find_region(command->context, asked->mr);
    struct segment *segment = table_get(&command->context->segments, asked->segment);

    if (!mr || (!segment && asked->segment != NO_HANDLE) || asked->cause >= UNMAPPED_CAUSE_COUNT)
        return -EINVAL;
    set_path(mr, segment ? segment : mr->segment, asked->cause);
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
    count_paths(mr, -1);
    list_remove(&mr->segment_link);
    mr->pd->users--;
    context->tenant->objects.mrs--;
    count_registered(context, -mr->size);
    free(mr);
    return 0;
}
