#include "host/nic/memory/staging.h"

#include <errno.h>
#include <sys/socket.h>

#include "host/nic/engine/tenant_poller.h"
#include "host/nic/memory/mr.h"

#define LARGEST_COPY (128 * KIB)
/* Two such copies fit in a pool of the small buffer, so the engine and the tenant can overlap. */
#define LARGEST_SMALL_COPY (SMALL_BOUNCE_BYTES / 4)

#define REQUESTS_PER_PUBLISH 32

/* What happens when a tenant has requests outstanding and makes no progress for this long. */
#define WAKE_THREAD_NS (50 * MICROSECOND) /* The context thread is woken. */
#define RELEASE_NS (2 * MILLISECOND)      /* Blocked writers free their fetches. */
#define TIMEOUT_NS (5 * SECOND)           /* Other contexts' accesses fail. */
#define LONGEST_STALL_CHECK_NS (200 * MILLISECOND)

static uint32_t block_of(const struct bounce_record *request)
{
    return request - request->staging->requests;
}

static bool is_fetch(const struct bounce_record *request)
{
    return block_of(request) / POOL_BLOCKS == POOL_FETCHES;
}

static uint32_t offset_of(const struct bounce_record *request)
{
    uint32_t block = request->is_in_small_buffer
                         ? is_fetch(request) * SMALL_POOL_BLOCKS + block_of(request) % POOL_BLOCKS
                         : SMALL_BOUNCE_BLOCKS + block_of(request);

    return block * BOUNCE_BLOCK_SIZE + request->skew;
}

uint8_t *staging_bytes(const struct bounce_record *request)
{
    const struct staging *staging = request->staging;

    return bounce_at(staging->space->page, staging->large_buffer, offset_of(request));
}

struct write_list *staging_write_list(const struct bounce_record *request)
{
    return (struct write_list *)staging_bytes(request) - 1;
}

static uint32_t blocks_for(uint32_t size)
{
    return (size + BOUNCE_BLOCK_SIZE - 1) / BOUNCE_BLOCK_SIZE;
}

static void flip_blocks(struct bounce_pool *pool, uint32_t first, uint32_t count)
{
    pool->taken[first / 64] ^= ((UINT64_C(1) << count) - 1) << first % 64;
}

/*
 * Takes the lowest run of free blocks, which is the most likely to be cached. Returns the first
 * block, or -1.
 */
static int take_blocks(struct bounce_pool *pool, uint32_t count)
{
    for (uint32_t word = 0; word < ARRAY_SIZE(pool->taken); word++) {
        uint64_t starts = ~pool->taken[word];

        for (uint32_t length = 1; length < count; length++)
            starts &= starts >> 1;
        if (starts) {
            uint32_t first = word * 64 + __builtin_ctzll(starts);

            flip_blocks(pool, first, count);
            return (int)first;
        }
    }
    return -1;
}

/*
 * The DMA queue keeps its `awaited_pool`, which lets it allocate ahead of the queues that still
 * wait.
 */
static void wake_next_waiter(struct bounce_pool *pool)
{
    if (list_is_empty(&pool->waiters))
        return;

    struct dma_queue *dma = list_first(&pool->waiters, struct dma_queue, waiter_link);
    list_remove(&dma->waiter_link);
    job_wake(dma->job);
}

void staging_free(struct bounce_record *request)
{
    struct bounce_pool *pool = &request->staging->pools[block_of(request) / POOL_BLOCKS];

    list_remove(&request->link);
    request->dma = NULL;
    flip_blocks(pool, block_of(request) % POOL_BLOCKS, blocks_for(request->skew + request->size));
    wake_next_waiter(pool);
}

/*
 * The tenant may still be using the blocks of an unfinished request, so those are freed when the
 * request is reaped.
 */
static void detach(struct bounce_record *request)
{
    list_remove(&request->link);
    request->dma = NULL;
    if (request->is_done)
        staging_free(request);
}

static void arm_stall_timer(struct staging *staging)
{
    struct engine *engine = staging->space->engine;
    uint64_t deadline_ns = engine->now_ns + WAKE_THREAD_NS;

    if (!timer_is_set(&staging->stall_timer) || staging->stall_timer.node.key > deadline_ns)
        timer_set(&engine->timers, &staging->stall_timer, deadline_ns);
}

static void ask_for_large_buffer(struct staging *staging)
{
    staging->has_asked_for_large_buffer = true;
    staging->space->page->wants_large_bounce = 1;
    staging_wake_context_thread(staging);
}

/* DMA queues get room in the order in which they began to wait. */
static struct bounce_record *take_request(struct dma_queue *dma, struct staging *staging,
                                          int pool_index, uint32_t size, bool needed)
{
    struct bounce_pool *pool = &staging->pools[pool_index];
    bool is_waiting = dma->awaited_pool == pool && list_is_linked(&dma->waiter_link);
    bool was_woken = dma->awaited_pool == pool && !is_waiting;
    int block =
        was_woken || list_is_empty(&pool->waiters) ? take_blocks(pool, blocks_for(size)) : -1;

    if (block >= 0) {
        if (was_woken) {
            dma->awaited_pool = NULL;
            wake_next_waiter(pool);
        }
        return &staging->requests[pool_index * POOL_BLOCKS + block];
    }
    if (!staging->large_buffer && !staging->has_asked_for_large_buffer)
        ask_for_large_buffer(staging);
    if (needed && !is_waiting) {
        list_remove(&dma->waiter_link);
        (was_woken ? list_prepend : list_append)(&pool->waiters, &dma->waiter_link);
        dma->awaited_pool = pool;
        arm_stall_timer(staging);
    }
    return NULL;
}

void staging_wake_context_thread(struct staging *staging)
{
    struct memory_space *space = staging->space;

    /* Pairs with the context thread's last check for work, which follows its setting of
     * `context_thread_asleep`. */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&space->page->context_thread_asleep, memory_order_relaxed) &&
        atomic_exchange(&space->page->context_thread_asleep, 0)) {
        send(staging->context_thread_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        space->engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
}

void staging_publish(struct engine *engine)
{
    struct staging *staging = engine->unpublished_staging;

    if (likely(!staging))
        return;

    struct context_page *page = staging->space->page;
    engine->unpublished_staging = NULL;
    atomic_store_explicit(&page->bounce_posted_seq, staging->posted, memory_order_release);
    tenant_poller_wake(engine, page, WAKE_ON_WORK);
    if (!atomic_load_explicit(&page->poller_serves_bounce_ring, memory_order_relaxed))
        staging_wake_context_thread(staging);
}

/*
 * Short requests are published in batches, so that the tenant can execute many with one system
 * call.
 */
static void post(struct bounce_record *request, enum bounce_kind kind, uint32_t qp_handle)
{
    struct staging *staging = request->staging;
    struct memory_space *space = staging->space;
    struct engine *engine = space->engine;
    struct context_page *page = space->page;
    uint32_t slot = staging->posted % BOUNCE_BLOCKS;

    page->bounce_ring[slot] = (struct bounce_request){
        .address = request->address,
        .size = request->size,
        .qp_handle = qp_handle,
        .mr_handle = request->mr_handle,
        .offset = offset_of(request),
        .kind = kind,
    };
    staging->block_by_sequence[slot] = block_of(request);
    if (staging->posted++ == staging->reaped) {
        staging->progress_ns = engine->now_ns;
        arm_stall_timer(staging);
    }
    engine->turn.work += WORK_PER_REQUEST;
    if (engine->unpublished_staging != staging)
        staging_publish(engine);
    engine->unpublished_staging = staging;
    if (request->size > SHORT_COPY_BYTES || staging->posted % REQUESTS_PER_PUBLISH == 0)
        staging_publish(engine);
}

struct bounce_record *staging_allocate(struct dma_queue *dma, const struct span *span,
                                       int pool_index, uint32_t tag, bool needed)
{
    struct staging *staging = &span->space->staging;
    uint32_t skew = span->size > SHORT_COPY_BYTES ? span->address % CACHE_LINE : 0;
    uint32_t size =
        min_u64(span->size, (staging->large_buffer ? LARGEST_COPY : LARGEST_SMALL_COPY) - skew);
    struct bounce_record *request = take_request(dma, staging, pool_index, skew + size, needed);

    if (!request) {
        if (needed)
            dma->waiting_tag = tag;
        return NULL;
    }
    /*
     * Stagger short copies. If each started at its block's first byte, all would compete for one
     * cache set.
     */
    if (span->size <= SHORT_COPY_BYTES)
        skew = (request - staging->requests) * CACHE_LINE % (BOUNCE_BLOCK_SIZE - SHORT_COPY_BYTES);
    *request = (struct bounce_record){.dma = dma,
                                      .staging = staging,
                                      .address = span->address,
                                      .size = size,
                                      .mr_handle = span->region->handle,
                                      .tag = tag,
                                      .skew = skew,
                                      .is_in_small_buffer = !staging->large_buffer};
    list_append(pool_index == POOL_WRITES ? &dma->writes : &dma->fetches, &request->link);
    return request;
}

void staging_post(struct bounce_record *request, const struct span *span, enum bounce_kind kind,
                  uint32_t qp_handle)
{
    mr_note_unmapped_access(span->region, request->size);
    post(request, kind, qp_handle);
}

bool staging_has_room(const struct staging *staging, uint32_t writes)
{
    const struct bounce_pool *pool = &staging->pools[POOL_WRITES];

    for (size_t word = 0; word < ARRAY_SIZE(pool->taken); word++)
        writes += __builtin_popcountll(pool->taken[word]);
    return writes <= POOL_BLOCKS;
}

bool staging_has_timed_out(const struct staging *staging)
{
    return staging->posted != staging->reaped &&
           staging->space->engine->now_ns - staging->progress_ns >= TIMEOUT_NS;
}

void staging_post_write(const struct span *to, const uint8_t *data, uint32_t qp_handle)
{
    struct staging *staging = &to->space->staging;
    struct bounce_record *request =
        &staging
             ->requests[POOL_WRITES * POOL_BLOCKS + take_blocks(&staging->pools[POOL_WRITES], 1)];

    *request = (struct bounce_record){.staging = staging,
                                      .address = to->address,
                                      .size = to->size,
                                      .mr_handle = to->region->handle};
    list_init(&request->link);
    copy_bytes(staging_bytes(request), data, request->size);
    staging_post(request, to, BOUNCE_IN, qp_handle);
}

void dma_queue_init(struct dma_queue *dma, struct job *job, struct memory_space *owner)
{
    *dma = (struct dma_queue){.job = job, .owner = owner, .turn = &owner->engine->turn};
    list_init(&dma->writes);
    list_init(&dma->fetches);
    list_init(&dma->waiter_link);
}

void dma_queue_drop_fetches(struct dma_queue *dma)
{
    list_for_each (request, &dma->fetches, struct bounce_record, link)
        detach(request);
}

void dma_queue_reset(struct dma_queue *dma)
{
    list_remove(&dma->waiter_link);
    dma_queue_drop_fetches(dma);
    list_for_each (request, &dma->writes, struct bounce_record, link)
        detach(request);
    dma_queue_init(dma, dma->job, dma->owner);
}

static void set_error(struct dma_queue *dma, enum dma_error error, uint32_t tag)
{
    if (!dma->error || counter_before(tag, dma->error_tag)) {
        dma->error = error;
        dma->error_tag = tag;
    }
    job_wake(dma->job);
}

static void finish_request(struct bounce_record *request, bool failed)
{
    struct dma_queue *dma = request->dma;
    struct memory_space *space = request->staging->space;

    space->tenant->counters.staged_bytes += request->size;
    space->engine->turn.work += WORK_PER_REQUEST;
    request->is_done = true;
    if (dma && failed)
        set_error(dma, dma->owner == space ? DMA_ERROR_LOCAL : DMA_ERROR_REMOTE,
                  request->tag +
                      (request->write_count
                           ? min_u64(staging_write_list(request)->landed, request->write_count - 1)
                           : 0));
    else if (dma)
        job_wake(dma->job);
    if (!dma || !is_fetch(request))
        staging_free(request);
}

void staging_reap(struct staging *staging)
{
    struct context_page *page = staging->space->page;
    uint32_t done = atomic_load_explicit(&page->bounce_done_seq, memory_order_acquire);

    /* Ignore a count that lies outside the outstanding requests. */
    if (done == staging->reaped || done - staging->reaped > staging->posted - staging->reaped)
        return;
    for (; staging->reaped != done; staging->reaped++) {
        uint32_t slot = staging->reaped % BOUNCE_BLOCKS;

        finish_request(&staging->requests[staging->block_by_sequence[slot]],
                       page->bounce_ring[slot].failed);
    }
    staging->progress_ns = staging->space->engine->now_ns;
    arm_stall_timer(staging);
}

static void fail_other_contexts(struct staging *staging)
{
    for (uint32_t block = 0; block < BOUNCE_BLOCKS; block++) {
        struct bounce_record *request = &staging->requests[block];

        if (request->dma && request->dma->owner != staging->space) {
            set_error(request->dma, DMA_ERROR_TIMEOUT, request->tag);
            detach(request);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        list_for_each (dma, &staging->pools[i].waiters, struct dma_queue, waiter_link) {
            if (dma->owner != staging->space) {
                list_remove(&dma->waiter_link);
                set_error(dma, DMA_ERROR_TIMEOUT, dma->waiting_tag);
            }
        }
    }
}

/*
 * A DMA queue that cannot write to this tenant must not keep holding bounce blocks that it has
 * fetched from another tenant.
 */
static void release_blocked_writers(struct staging *staging)
{
    for (uint32_t block = 0; block < POOL_BLOCKS; block++) {
        struct dma_queue *dma = staging->requests[POOL_WRITES * POOL_BLOCKS + block].dma;

        if (dma)
            dma_queue_drop_fetches(dma);
    }
    list_for_each (dma, &staging->pools[POOL_WRITES].waiters, struct dma_queue, waiter_link)
        dma_queue_drop_fetches(dma);
}

static void check_for_stall(struct timer *stall_timer)
{
    struct staging *staging = container_of(stall_timer, struct staging, stall_timer);
    struct engine *engine = staging->space->engine;
    bool is_pending = staging->posted != staging->reaped;
    uint64_t stalled_ns = is_pending ? engine->now_ns - staging->progress_ns : 0;
    bool has_waiters = false;

    /* A poller on the engine's core has not had a chance to run yet, so give it longer. */
    if (stalled_ns >= (engine->idling.poller_has_work ? RELEASE_NS : WAKE_THREAD_NS))
        staging_wake_context_thread(staging);
    if (stalled_ns >= RELEASE_NS)
        release_blocked_writers(staging);
    if (staging_has_timed_out(staging))
        fail_other_contexts(staging);
    /*
     * A waiter that was woken may never have allocated. With no request outstanding, nothing else
     * would wake the next waiter.
     */
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        if (!is_pending)
            wake_next_waiter(&staging->pools[i]);
        has_waiters |= !list_is_empty(&staging->pools[i].waiters);
    }
    if (is_pending || has_waiters)
        timer_set(&engine->timers, stall_timer,
                  engine->now_ns + clamp_u64(stalled_ns, WAKE_THREAD_NS, LONGEST_STALL_CHECK_NS));
}

void staging_abandon(struct staging *staging)
{
    staging_publish(staging->space->engine);
    staging_reap(staging);
    fail_other_contexts(staging);
    timer_cancel(&staging->space->engine->timers, &staging->stall_timer);
}

/* Flips the bits of the blocks that the small buffer lacks. */
static void flip_large_blocks(struct bounce_pool *pool)
{
    for (uint32_t block = SMALL_POOL_BLOCKS; block < POOL_BLOCKS; block++)
        flip_blocks(pool, block, 1);
}

/* Requests that are outstanding keep their place in the small buffer. */
static void use_large_buffer(void *argument)
{
    struct staging *staging = argument;

    staging->large_buffer = staging->large_segment->base;
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        flip_large_blocks(&staging->pools[i]);
        wake_next_waiter(&staging->pools[i]);
    }
}

int staging_add_large_buffer(struct staging *staging, int fd)
{
    struct share_request range = {.size = LARGE_BOUNCE_BYTES};
    int error =
        staging->large_segment ? -EEXIST : segment_map(fd, &range, 0, &staging->large_segment);

    if (!error)
        engine_call(staging->space->engine, use_large_buffer, staging);
    return error;
}

int staging_open(struct staging *staging, struct memory_space *space,
                 struct descriptors *for_tenant)
{
    int ends[2];

    staging->space = space;
    staging->stall_timer.fire = check_for_stall;
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        list_init(&staging->pools[i].waiters);
        flip_large_blocks(&staging->pools[i]);
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    shutdown(ends[1], SHUT_RD);
    for_tenant->fds[for_tenant->count++] = ends[0];
    staging->context_thread_fd = ends[1];
    return 0;
}

void staging_close(struct staging *staging)
{
    if (staging->context_thread_fd >= 0)
        close(staging->context_thread_fd);
    segment_unmap(staging->large_segment);
}
