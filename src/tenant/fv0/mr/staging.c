#include "tenant/fv0/mr/staging.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/copy.h"
#include "tenant/fv0/mr/mr.h"
#include "tenant/memory/proc.h"

#define BATCH_COPIES 64
#define BATCH_BYTES BOUNCE_BLOCK_SIZE

/*
 * Consecutive small requests of one direction. Their bytes are packed together in the page's
 * `packed` block, so that one system call serves them all.
 */
struct copy_batch {
    bool is_outward; /* From the program's memory to the bounce buffer. */
    uint32_t count, size;
    uint32_t piece_count;
    struct iovec pieces[2 * BATCH_COPIES]; /* Of the program's memory. */
};

static struct bounce_request *request_at(const struct soft_context *context, uint32_t seq)
{
    return &context->page->bounce_ring[seq % BOUNCE_BLOCKS];
}

static uint8_t *bounce_of(const struct soft_context *context, const struct bounce_request *request)
{
    return bounce_at(context->page, context->staging.large_buffer, request->offset);
}

/*
 * Returns how many bytes it copied. It uses syscall(), because libc's wrappers may be cancellation
 * points, and the caller holds a spinlock. It reads the bounce buffer through its memfd, which pins
 * no page. A copy the other way cannot do that, because the memfd is sealed against write().
 */
static uint32_t scatter(const struct soft_context *context, const uint8_t *from,
                        const struct iovec *pieces, uint32_t count)
{
    uintptr_t offset = (uintptr_t)from - (uintptr_t)context->page;
    long fd = context->page_fd;

    if (offset >= sizeof(*context->page)) {
        offset = from - context->staging.large_buffer;
        fd = context->staging.large_fd;
    }

    long size = syscall(SYS_preadv, fd, pieces, (long)count, offset, 0L);

    return size < 0 ? 0 : size;
}

/* Like scatter(), but other cores see each piece land before the next. */
static uint32_t scatter_in_order(const struct soft_context *context, const uint8_t *from,
                                 const struct iovec *pieces, uint32_t count)
{
    uint32_t size = 0;

    if (STORES_STAY_IN_ORDER)
        return scatter(context, from, pieces, count);
    for (uint32_t i = 0; i < count; size += pieces[i++].iov_len) {
        if (scatter(context, from + size, &pieces[i], 1) != pieces[i].iov_len)
            break;
        atomic_thread_fence(memory_order_release);
    }
    return size;
}

static bool copy_out(const struct soft_context *context, const struct bounce_request *request)
{
    struct iovec from = {(void *)request->address, request->size};

    return proc_gather(&from, 1, (struct iovec){bounce_of(context, request), request->size}) ==
           request->size;
}

/* How many bytes may land in any order. Programs poll a WRITE's last byte, so that lands last. */
static uint32_t body_size(const struct bounce_request *request)
{
    return request->size - (request->kind == BOUNCE_IN_LAST_OF_WRITE);
}

static bool copy_in(const struct soft_context *context, const struct bounce_request *request)
{
    const uint8_t *bounce = bounce_of(context, request);
    uint32_t body = body_size(request), rest = request->size - body;
    struct iovec pieces[] = {{(void *)request->address, body},
                             {(void *)(request->address + body), rest}};

    return scatter_in_order(context, bounce, pieces, 1 + rest) == request->size;
}

/* madvise() refuses a device's memory, but the program cannot change the mapping of a dma-buf. */
static bool is_writable_word(const struct soft_mr *mr, uint64_t address)
{
    return ranges_allow_store(mr->range, address, sizeof(uint64_t)) &&
           (mr->is_dmabuf || syscall(SYS_madvise, align_down(address, getpagesize()), 1L,
                                     (long)MADV_POPULATE_WRITE) == 0);
}

/* No system call does an atomic operation, so the CPU does it. */
static bool apply_atomic(const struct soft_context *context, const struct bounce_request *request)
{
    const struct soft_mr *mr = table_get(&context->mrs, request->mr_handle);
    uint8_t *bounce = bounce_of(context, request);
    struct operands operands;

    if (!mr || !is_writable_word(mr, request->address))
        return false;
    memcpy(&operands, bounce, sizeof(operands));

    uint64_t original =
        operands_apply(&operands, request->kind, (_Atomic uint64_t *)request->address);
    memcpy(bounce, &original, sizeof(original));
    return true;
}

/*
 * Returns the QP's state, or NULL if the QP has gone or one of its writes has failed. No later
 * write may land then, because the program could take it as a sign that the earlier data is there.
 */
static struct failed_write *writable_state(struct soft_context *context,
                                           const struct bounce_request *request)
{
    struct failed_write *failure = table_get(&context->staging.failed_writes, request->qp_handle);

    return failure && !failure->happened ? failure : NULL;
}

/* Whether the request's pages are still those that were registered. */
static bool is_allowed(const struct soft_context *context, const struct bounce_request *request)
{
    const struct soft_mr *mr = table_get(&context->mrs, request->mr_handle);

    return mr && ranges_allow_copy(mr->range, request->address, request->size);
}

/* Returns how many of the list's WRITEs have landed. Each last byte is a separate piece. */
static uint32_t place_write_list(const struct soft_context *context,
                                 const struct bounce_request *request,
                                 const struct write_list *list)
{
    const struct soft_mr *mr = table_get(&context->mrs, request->mr_handle);
    struct iovec pieces[2 * WRITE_LIST_LENGTH];
    uint32_t count = 0, landed = 0;

    for (; mr && count < min_u64(list->count, WRITE_LIST_LENGTH); count++) {
        uint64_t address = list->writes[count].address, size = list->writes[count].size;

        if (!ranges_allow_copy(mr->range, address, size))
            break;
        pieces[2 * count] = (struct iovec){(void *)address, size - 1};
        pieces[2 * count + 1] = (struct iovec){(void *)(address + size - 1), 1};
    }
    for (uint32_t size = scatter_in_order(context, bounce_of(context, request), pieces, 2 * count);
         landed < count && list->writes[landed].size <= size; landed++)
        size -= list->writes[landed].size;
    return landed;
}

static bool copy_in_list(const struct soft_context *context, const struct bounce_request *request)
{
    struct write_list *list = (struct write_list *)bounce_of(context, request) - 1;
    uint32_t landed = place_write_list(context, request, list);

    if (landed != list->count)
        list->landed = landed;
    return landed == list->count;
}

static bool execute_one(struct soft_context *context, uint32_t seq)
{
    const struct bounce_request *request = request_at(context, seq);

    if (request->kind == BOUNCE_OUT)
        return is_allowed(context, request) && copy_out(context, request);
    if (bounce_is_atomic(request->kind))
        return apply_atomic(context, request);

    struct failed_write *failure = writable_state(context, request);
    if (!failure)
        return false;
    if (request->kind == BOUNCE_IN_LIST ? copy_in_list(context, request)
                                        : is_allowed(context, request) && copy_in(context, request))
        return true;
    failure->seq = seq;
    failure->happened = true;
    return false;
}

static bool fits_in_batch(struct soft_context *context, const struct copy_batch *batch,
                          const struct bounce_request *request)
{
    if (batch->count == BATCH_COPIES || request->size > BATCH_BYTES - batch->size ||
        !is_allowed(context, request))
        return false;
    if (batch->is_outward)
        return request->kind == BOUNCE_OUT;
    return (request->kind == BOUNCE_IN ||
            (STORES_STAY_IN_ORDER && request->kind == BOUNCE_IN_LAST_OF_WRITE)) &&
           writable_state(context, request);
}

static void add_to_batch(struct copy_batch *batch, const struct bounce_request *request)
{
    uint8_t *start = (uint8_t *)request->address;
    uint32_t body = body_size(request);

    batch->pieces[batch->piece_count++] = (struct iovec){start, body};
    if (body < request->size)
        batch->pieces[batch->piece_count++] = (struct iovec){start + body, 1};
    batch->count++;
    batch->size += request->size;
}

/* Returns how many of the batch's requests succeeded before the first that failed. */
static uint32_t execute_batch(const struct soft_context *context, struct copy_batch *batch,
                              uint32_t first)
{
    uint8_t *packed = context->page->packed;
    uint32_t done_count = 0;

    for (uint32_t i = 0, offset = 0; !batch->is_outward && i < batch->count; i++) {
        const struct bounce_request *request = request_at(context, first + i);

        memcpy(packed + offset, bounce_of(context, request), request->size);
        offset += request->size;
    }

    uint32_t size = batch->is_outward ? proc_gather(batch->pieces, batch->piece_count,
                                                    (struct iovec){packed, batch->size})
                                      : scatter(context, packed, batch->pieces, batch->piece_count);
    for (uint32_t offset = 0; done_count < batch->count; done_count++) {
        const struct bounce_request *request = request_at(context, first + done_count);

        if (request->size > size - offset)
            break;
        if (batch->is_outward)
            memcpy(bounce_of(context, request), packed + offset, request->size);
        offset += request->size;
    }
    return done_count;
}

/*
 * Executes the request `seq`, together with those of the `max_count` from there on that can share
 * its system call. Returns how many requests it has executed or marked as failed.
 */
static uint32_t execute_requests(struct soft_context *context, uint32_t seq, uint32_t max_count)
{
    struct copy_batch batch;

    batch.is_outward = request_at(context, seq)->kind == BOUNCE_OUT;
    batch.count = batch.size = batch.piece_count = 0;
    while (batch.count < max_count &&
           fits_in_batch(context, &batch, request_at(context, seq + batch.count)))
        add_to_batch(&batch, request_at(context, seq + batch.count));

    uint32_t done_count = batch.count > 1 ? execute_batch(context, &batch, seq) : 0;
    if (done_count)
        return done_count;
    if (!execute_one(context, seq))
        request_at(context, seq)->failed = true;
    return 1;
}

/* Hold `staging.lock`. Stops early while ranges_pause() is in force. */
static void serve(struct soft_context *context, bool by_poller)
{
    struct context_page *page = context->page;
    uint32_t posted = atomic_load_explicit(&page->bounce_posted_seq, memory_order_acquire);

    for (uint32_t seq = context->staging.done_seq; seq != posted && ranges_begin_copies();) {
        seq += execute_requests(context, seq, posted - seq);
        ranges_end_copies();
        atomic_store_explicit(&context->staging.done_seq, seq, memory_order_release);
        atomic_store_explicit(&page->poller_serves_bounce_ring, by_poller, memory_order_relaxed);
        atomic_store_explicit(&page->bounce_done_seq, seq, memory_order_release);
        context_ring_doorbell(context, DOORBELL_BOUNCE_RING);
    }
}

static void serve_and_unlock(struct soft_context *context, bool by_poller)
{
    int saved_errno = errno;

    serve(context, by_poller);
    spin_unlock(&context->staging.lock);
    context_wake_engine(context);
    errno = saved_errno;
}

void staging_try_serve(struct soft_context *context)
{
    if (spin_try_lock(&context->staging.lock))
        serve_and_unlock(context, true);
}

bool staging_try_serve_in_background(struct soft_context *context)
{
    if (!spin_try_lock(&context->staging.lock))
        return false;
    serve_and_unlock(context, atomic_exchange(&context->has_busy_polled, false));
    return true;
}

void staging_drain(struct soft_context *context)
{
    uint32_t posted = context->page->bounce_posted_seq;

    while (counter_before(context->staging.done_seq, posted)) {
        spin_lock(&context->staging.lock);
        serve_and_unlock(context, true);
        if (!staging_is_pending(context))
            return;
        if (counter_before(context->staging.done_seq, posted))
            sched_yield();
    }
}

void staging_add_qp(struct soft_context *context, uint32_t handle, struct failed_write *failure)
{
    table_put(&context->staging.failed_writes, handle, failure);
}

void staging_remove_qp(struct soft_context *context, uint32_t handle)
{
    table_remove(&context->staging.failed_writes, handle);
}
