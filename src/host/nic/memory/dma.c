#include "host/nic/memory/dma.h"

#include "host/nic/memory/kernel_copy.h"

/*
 * The cost of a kernel copy of less than this is mostly the system call. A tenant can batch such
 * copies, so staging may be quicker.
 */
#define SMALL_COPY_BYTES (8 * KIB)
#define SMALL_KERNEL_COPIES_PER_TURN 4
/*
 * Between two unmapped regions, a copy of at least this size is pipelined: the engine reads the
 * source while the destination's tenant writes the previous piece.
 */
#define PIPELINED_BYTES (32 * KIB)

/* A single small copy is not worth waking the tenant for, but a series of small copies is. */
static bool prefers_kernel_copy(const struct dma_queue *dma, const struct span *span)
{
    const struct staging *staging = &span->space->staging;

    return kernel_copy_is_allowed(span) &&
           (span->size >= SMALL_COPY_BYTES ||
            (dma->turn->kernel_copies < SMALL_KERNEL_COPIES_PER_TURN &&
             staging->posted == staging->reaped &&
             atomic_load_explicit(&span->space->page->context_thread_asleep,
                                  memory_order_relaxed)));
}

/*
 * A kernel copy cannot be interrupted, so keep it short while a latency-sensitive tenant is
 * present.
 */
static uint32_t kernel_piece_size(const struct dma_queue *dma, uint32_t size)
{
    return min_u64(size, port_has_sensitive_third_tenant(dma->owner->tenant, dma->peer)
                             ? dma->turn->piece_bytes
                             : ENGINE_SCRATCH_BYTES);
}

static bool writes_by_kernel(const struct dma_queue *dma, const struct span *to,
                             const struct dma_write_info *info)
{
    return list_is_empty(&dma->writes) && !(info->is_polled_for && to->size < SMALL_COPY_BYTES) &&
           prefers_kernel_copy(dma, to);
}

/*
 * The copy into the bounce buffer cannot be interrupted, because the request's size is fixed first.
 * So limit the request to one piece.
 */
static struct bounce_record *start_write(struct dma_queue *dma, const struct span *to, uint32_t tag)
{
    struct span piece = *to;

    piece.size = min_u64(to->size, dma->turn->piece_bytes);
    return staging_allocate(dma, &piece, POOL_WRITES, tag, true);
}

static uint32_t post_write(struct bounce_record *request, const struct span *to,
                           const struct dma_write_info *info)
{
    staging_post(request, to,
                 info->ends_write && request->size == to->size ? BOUNCE_IN_LAST_OF_WRITE
                                                               : BOUNCE_IN,
                 info->qp_handle);
    return request->size;
}

uint32_t dma_post_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                        const struct dma_write_info *info)
{
    if (writes_by_kernel(dma, to, info)) {
        struct span piece = *to;

        piece.size = kernel_piece_size(dma, to->size);
        if (kernel_copy_write(&piece, data, info->ends_write && piece.size == to->size))
            return piece.size;
    }

    struct bounce_record *request = start_write(dma, to, info->tag);
    if (!request)
        return 0;
    copy_bytes(staging_bytes(request), data, request->size);
    return post_write(request, to, info);
}

struct bounce_record *dma_open_list(struct dma_queue *dma, const struct span *first, uint32_t tag)
{
    struct span block = *first;

    block.size = 1;

    struct bounce_record *request = staging_allocate(dma, &block, POOL_WRITES, tag, false);
    if (request) {
        request->skew = sizeof(struct write_list);
        request->size = 0;
    }
    return request;
}

bool dma_add_to_list(struct bounce_record *list, uint64_t address, const uint8_t *data,
                     uint32_t size)
{
    if (list->write_count == WRITE_LIST_LENGTH ||
        list->skew + list->size + size > BOUNCE_BLOCK_SIZE)
        return false;
    staging_write_list(list)->writes[list->write_count].address = address;
    staging_write_list(list)->writes[list->write_count++].size = size;
    copy_bytes(staging_bytes(list) + list->size, data, size);
    list->size += size;
    return true;
}

void dma_close_list(struct bounce_record *list, const struct span *first, uint32_t qp_handle)
{
    if (!list->write_count) {
        staging_free(list);
        return;
    }
    staging_write_list(list)->count = list->write_count;
    staging_write_list(list)->landed = 0;
    staging_post(list, first, BOUNCE_IN_LIST, qp_handle);
    staging_publish(list->staging->space->engine);
}

bool dma_can_pull(const struct dma_queue *dma, const struct span *from, uint32_t request_size)
{
    return !dma->must_fetch && list_is_empty(&dma->fetches) &&
           (request_size >= SMALL_COPY_BYTES ? kernel_copy_is_allowed(from)
                                             : prefers_kernel_copy(dma, from));
}

static uint32_t fall_back_to_fetch(struct dma_queue *dma)
{
    dma->must_fetch = true;
    job_wake(dma->job);
    return 0;
}

uint32_t dma_pull(struct dma_queue *dma, const struct span *to, const struct span *from,
                  const struct dma_write_info *info)
{
    struct span source = *from, piece = *to;
    struct dma_write_info piece_info = *info;

    source.size = piece.size = kernel_piece_size(dma, to->size);
    piece_info.ends_write &= piece.size == to->size;
    if (to->direct) {
        if (!list_is_empty(&dma->writes))
            return 0;
        atomic_thread_fence(memory_order_release);
        return kernel_copy_read(&source, to->direct, piece_info.ends_write)
                   ? source.size
                   : fall_back_to_fetch(dma);
    }
    if (to->size < PIPELINED_BYTES && writes_by_kernel(dma, to, info)) {
        uint8_t *scratch = dma->owner->engine->scratch + to->address % CACHE_LINE;

        return kernel_copy_read(&source, scratch, false)
                   ? dma_post_write(dma, &piece, scratch, &piece_info)
                   : fall_back_to_fetch(dma);
    }

    struct bounce_record *request = staging_allocate(dma, &piece, POOL_WRITES, info->tag, true);
    if (!request)
        return 0;
    source.size = request->size;
    if (kernel_copy_read(&source, staging_bytes(request), false))
        return post_write(request, to, info);
    staging_free(request);
    return fall_back_to_fetch(dma);
}

uint32_t dma_fetch_if_staged(struct dma_queue *dma, const struct span *from, uint32_t tag)
{
    if (from->direct)
        return from->size;

    /*
     * A kernel copy takes the engine's own time, so nothing is gained by making it ahead of need.
     */
    bool is_first = list_is_empty(&dma->fetches);
    bool by_kernel = prefers_kernel_copy(dma, from);
    struct span piece = *from;

    if (by_kernel && !is_first)
        return 0;
    if (by_kernel)
        piece.size = kernel_piece_size(dma, from->size);

    struct bounce_record *request = staging_allocate(dma, &piece, POOL_FETCHES, tag, is_first);
    if (!request)
        return 0;
    dma->must_fetch = false;
    piece.size = request->size;
    request->is_done = by_kernel && kernel_copy_read(&piece, staging_bytes(request), false);
    if (!request->is_done)
        staging_post(request, from, BOUNCE_OUT, NO_HANDLE);
    return request->size;
}

bool dma_fetch_atomically(struct dma_queue *dma, const struct span *word, enum bounce_kind kind,
                          const struct operands *operands, uint32_t tag)
{
    struct bounce_record *request = staging_allocate(dma, word, POOL_FETCHES, tag, true);

    if (!request)
        return false;
    /*
     * An atomic must not be applied twice. A queue that waits for no write is never made to drop
     * its fetches, so leave any list of waiters.
     */
    list_remove(&dma->waiter_link);
    memcpy(staging_bytes(request), operands, sizeof(*operands));
    staging_post(request, word, kind, NO_HANDLE);
    return true;
}

bool dma_is_fetching(const struct dma_queue *dma, const struct span *from, uint32_t tag)
{
    if (list_is_empty(&dma->fetches))
        return false;

    const struct bounce_record *request = list_first(&dma->fetches, struct bounce_record, link);
    return request->tag == tag && request->staging == &from->space->staging &&
           request->address + request->used == from->address;
}

const uint8_t *dma_fetched(const struct dma_queue *dma, uint32_t *size)
{
    const struct bounce_record *request = list_first(&dma->fetches, struct bounce_record, link);

    if (!request->is_done || (dma->error && !counter_before(request->tag, dma->error_tag)))
        return NULL;
    *size = min_u64(*size, request->size - request->used);
    return staging_bytes(request) + request->used;
}

const uint8_t *dma_await(struct dma_queue *dma, struct span *from, uint32_t tag)
{
    if (dma_is_fetching(dma, from, tag))
        return dma_fetched(dma, &from->size);
    /*
     * If the queue is not waiting for room, a session thread has just moved or deregistered the
     * region. Run the job again, to repeat the lookup.
     */
    if (!list_is_linked(&dma->waiter_link))
        job_wake(dma->job);
    return NULL;
}

void dma_use_fetched(struct dma_queue *dma, uint32_t size)
{
    struct bounce_record *request = list_first(&dma->fetches, struct bounce_record, link);

    request->used += size;
    if (request->used == request->size)
        staging_free(request);
}
