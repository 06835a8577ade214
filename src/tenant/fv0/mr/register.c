#include "tenant/fv0/mr/register.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/mr/mr.h"
#include "tenant/fv0/mr/mr_map.h"
#include "tenant/fv0/mr/staging.h"
#include "tenant/memory/intercept.h"
#include "tenant/memory/map_events.h"

/* The optional bits and HUGETLB are hints, and ZERO_BASED only chooses the iova. */
#define UNCHECKED_ACCESS (IBV_ACCESS_OPTIONAL_RANGE | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB)

static struct soft_mr *soft_mr_of(struct ibv_mr *verbs)
{
    return container_of(verbs, struct soft_mr, verbs);
}

static void free_range(struct tracked_range *range)
{
    ranges_remove(range);
    free(range);
}

void mr_free(void *object)
{
    struct soft_mr *mr = object;

    free_range(mr->range);
    if (mr->is_dmabuf)
        munmap((void *)(mr->registered.address - mr->dmabuf_offset),
               mr->dmabuf_offset + mr->registered.size);
    free(mr);
}

/* A region that spans every address needs no tracking, so its range is empty. */
static int add_range(const struct register_mr_request *wanted, enum range_kind kind,
                     struct tracked_range **range)
{
    *range = malloc(sizeof(**range));
    if (*range &&
        ranges_add(*range, wanted->address, region_counted_bytes(wanted->size), kind) == 0)
        return 0;
    free(*range);
    return -ENOMEM;
}

/*
 * Starts to track which of the region's pages the program unmaps or replaces. Only memory that a
 * NIC would pin is checked. For any other memory, `scan` is left empty.
 */
static int track_range(const struct register_mr_request *wanted, bool is_dmabuf,
                       struct memory_scan *scan, struct tracked_range **range)
{
    uint64_t frame = (uintptr_t)__builtin_frame_address(0);

    *scan = (struct memory_scan){0};
    if (wanted->size == WHOLE_ADDRESS_SPACE)
        return add_range(wanted, RANGE_ON_DEMAND, range);
    if (wanted->size > LIMIT_REGION_BYTES || !range_fits(wanted->address, wanted->size, UINT64_MAX))
        return -EINVAL;
    if (is_dmabuf)
        return add_range(wanted, RANGE_DEVICE, range);
    intercept_start();
    map_events_start();
    if (wanted->access & IBV_ACCESS_ON_DEMAND) {
        map_events_catch_up();
        return add_range(wanted, RANGE_ON_DEMAND, range);
    }

    int error = scan_memory(wanted->address, wanted->size, mr_protection(wanted->access), scan);
    if (error)
        return error;
    map_events_catch_up();
    error = add_range(wanted, scan->has_private ? RANGE_PRIVATE : RANGE_SHARED, range);
    if (error)
        return error;
    /* The region lies on the calling thread's stack. */
    if (wanted->address > frame && scan->largest.start <= frame)
        intercept_thread_exit();
    return 0;
}

static enum unmapped_cause first_cause(const struct soft_mr *mr,
                                       const struct register_mr_request *wanted,
                                       const struct memory_scan *scan)
{
    if (wanted->size == WHOLE_ADDRESS_SPACE)
        return UNMAPPED_KIND;
    if (mr->is_dmabuf)
        return UNMAPPED_SHARED;
    if (wanted->access & IBV_ACCESS_ON_DEMAND)
        return UNMAPPED_NOT_BUSY;
    return mr_map_obstacle(soft_context_of(mr->verbs.context), wanted, scan);
}

/* Sends the daemon a registration or a re-registration. On success the caller owns `*range`. */
static int send_registration(struct soft_mr *mr, struct request *request, struct memory_scan *scan,
                             struct tracked_range **range, struct reply *reply)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    int error = track_range(&request->register_mr, mr->is_dmabuf, scan, range);

    if (error)
        return error;
    request->register_mr.cause = first_cause(mr, &request->register_mr, scan);
    error = context_call(context, request, reply);
    if (error)
        free_range(*range);
    return error;
}

static int register_mr(struct soft_mr *mr)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    struct request request = {.type = REQUEST_REGISTER_MR, .register_mr = mr->registered};
    struct memory_scan scan;
    struct reply reply;

    int error = send_registration(mr, &request, &scan, &mr->range, &reply);
    if (error)
        return error;
    mr->registered = request.register_mr;
    mr->has_truncatable_file = scan.has_truncatable_file;
    mr->verbs.handle = reply.handle;
    mr->verbs.lkey = mr->verbs.rkey = reply.number;
    ranges_bind(mr->range, &context->page->interlock, reply.handle);
    table_put(&context->mrs, reply.handle, mr);
    mr_link_key(context, mr);
    if (mr_is_on_demand(mr))
        mr_map_add_on_demand(mr);
    else
        mr_map_add(mr, &scan);
    return 0;
}

static struct ibv_mr *create_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                                unsigned access, bool is_dmabuf)
{
    struct soft_mr *mr = malloc(sizeof(*mr));

    if (!mr)
        return NULL;
    *mr = (struct soft_mr){
        .verbs = {.context = pd->context, .pd = pd, .addr = address, .length = size},
        .registered = {.address = (uintptr_t)address,
                       .iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova,
                       .size = size,
                       .pd = pd->handle,
                       .access = access & ~UNCHECKED_ACCESS},
        .is_dmabuf = is_dmabuf,
    };
    list_init(&mr->segment_link);
    intercept_prepare();
    process_lock();
    int error = register_mr(mr);
    process_unlock();
    if (!error)
        return &mr->verbs;
    free(mr);
    return null_with_errno(error);
}

struct ibv_mr *soft_reg_mr(struct ibv_pd *pd, void *address, size_t size, uint64_t iova,
                           unsigned access)
{
    if (region_is_null(size, access))
        return null_with_errno(-EINVAL);
    return create_mr(pd, address, size, iova, access, false);
}

struct ibv_mr *soft_alloc_null_mr(struct ibv_pd *pd)
{
    struct ibv_mr *mr = create_mr(pd, NULL, WHOLE_ADDRESS_SPACE, 0, IBV_ACCESS_LOCAL_WRITE, false);

    if (mr)
        mr->rkey = 0;
    return mr;
}

struct ibv_mr *mr_register_dmabuf_mapping(struct ibv_pd *pd, uint8_t *mapping, uint64_t offset,
                                          size_t size, uint64_t iova, unsigned access)
{
    struct ibv_mr *mr = create_mr(pd, mapping + offset, size, iova, access, true);

    if (mr) {
        soft_mr_of(mr)->dmabuf_offset = offset;
        mr->addr = (void *)(uintptr_t)offset; /* As libibverbs sets it. */
    }
    return mr;
}

static void replace_range(struct soft_mr *mr, struct tracked_range *range)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    struct tracked_range *old = mr->range;

    spin_lock(&context->staging.lock);
    mr->range = range;
    spin_unlock(&context->staging.lock);
    free_range(old);
    ranges_bind(range, &context->page->interlock, mr->verbs.handle);
}

/*
 * As on a NIC, a new translation takes the pages that are at its addresses now, and any other
 * change keeps the old pages. An on-demand region has no pages to keep.
 */
static int reregister(struct soft_mr *mr, const struct register_mr_request *wanted,
                      bool changes_pages)
{
    struct soft_context *context = soft_context_of(mr->verbs.context);
    struct request request = {
        .type = REQUEST_REREGISTER_MR, .handle = mr->verbs.handle, .register_mr = *wanted};
    struct memory_scan scan;
    struct tracked_range *range;
    struct reply reply;

    request.register_mr.keeps_pages = !changes_pages;

    int error = send_registration(mr, &request, &scan, &range, &reply);
    if (error)
        return error;
    staging_drain(context);
    mr_unlink_key(context, mr);
    mr->registered = request.register_mr;
    if (changes_pages) {
        mr_map_remove(mr);
        replace_range(mr, range);
        mr->has_truncatable_file = scan.has_truncatable_file;
        mr->verbs.addr = (void *)wanted->address;
        mr->verbs.length = wanted->size;
        /* Scan again: mr_map_remove() may have moved back pages that lie in the new range. */
        if (mr_is_on_demand(mr))
            mr_map_add_on_demand(mr);
        else if (scan_memory(wanted->address, wanted->size, PROT_READ, &scan) == 0)
            mr_map_add(mr, &scan);
    } else {
        free_range(range);
    }
    mr_link_key(context, mr);
    return 0;
}

/* Every failure returns -1, IBV_REREG_MR_ERR_INPUT, which means that the region is unchanged. */
int soft_rereg_mr(struct ibv_mr *verbs, int flags, struct ibv_pd *pd, void *address, size_t size,
                  int access)
{
    struct soft_mr *mr = soft_mr_of(verbs);
    struct register_mr_request wanted = mr->registered;

    if (mr->is_dmabuf)
        return minus_one_with_errno(-EOPNOTSUPP);
    if ((flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) || region_is_null(wanted.size, wanted.access) ||
        (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)) ||
        ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) && (!address || !size)) ||
        ((flags & IBV_REREG_MR_CHANGE_PD) && (!pd || pd->context != verbs->context)))
        return minus_one_with_errno(-EINVAL);
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
        wanted.address = wanted.iova = (uintptr_t)address;
        wanted.size = size;
    }
    if (flags & IBV_REREG_MR_CHANGE_PD)
        wanted.pd = pd->handle;
    if (flags & IBV_REREG_MR_CHANGE_ACCESS)
        wanted.access = access & ~UNCHECKED_ACCESS;
    if (access & IBV_ACCESS_ZERO_BASED)
        wanted.iova = 0;
    if (region_is_null(wanted.size, wanted.access))
        return minus_one_with_errno(-EINVAL);

    bool changes_pages = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) ||
                         ((wanted.access | mr->registered.access) & IBV_ACCESS_ON_DEMAND);
    process_lock();
    int error = reregister(mr, &wanted, changes_pages);
    process_unlock();
    if (error)
        return minus_one_with_errno(error);
    if (flags & IBV_REREG_MR_CHANGE_PD)
        verbs->pd = pd;
    return 0;
}

int soft_dereg_mr(struct ibv_mr *verbs)
{
    struct soft_context *context = soft_context_of(verbs->context);
    struct soft_mr *mr = soft_mr_of(verbs);

    process_lock();
    int error = context_destroy_object(context, REQUEST_DEREGISTER_MR, verbs->handle);
    if (!error) {
        /* No bounce request that is already posted may touch the memory after this verb returns. */
        staging_drain(context);
        mr_unlink_key(context, mr);
        mr_map_remove(mr);
        table_remove(&context->mrs, verbs->handle);
        mr_free(mr);
    }
    process_unlock();
    return positive_errno(error);
}
