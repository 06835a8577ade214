#include "host/nic/staging.h"

#include <errno.h>
#include <sys/socket.h>

#include "host/nic/memory.h"

#define LARGEST_COPY (128 * KIB)

/* A kernel copy of less than this is mostly the cost of the call. A tenant can batch such copies.
 */
#define SMALL_COPY_BYTES (8 * KIB)
#define COPIES_PER_ANNOUNCEMENT 32
#define SMALL_KERNEL_COPIES_PER_TURN 4
/* Between two unmapped regions, the tenant makes the second copy of so much, beside the engine. */
#define PIPELINED_BYTES (32 * KIB)

/* What follows when a tenant owes a copy for so long, and makes none. */
#define WAKE_COPIER_NS (50 * MICROSECOND) /* Its poller has stopped polling. */
#define RELEASE_NS (2 * MILLISECOND)      /* Streams let go of other tenants' bounce buffers. */
#define GIVE_UP_NS (5 * SECOND)           /* Other contexts' streams fail. */
#define RAREST_REMINDER_NS (200 * MILLISECOND)

enum {
    POOL_WRITES,
    POOL_FETCHES,
};

static uint32_t block_of(const struct copy *copy)
{
    return copy - copy->staging->copies;
}

static bool is_fetch(const struct copy *copy)
{
    return block_of(copy) / POOL_BLOCKS == POOL_FETCHES;
}

static uint32_t offset_of(const struct copy *copy)
{
    return block_of(copy) * BOUNCE_BLOCK_SIZE + copy->skew;
}

static uint8_t *bounce_of(const struct copy *copy)
{
    return copy->staging->context->page->bounce + offset_of(copy);
}

static uint32_t blocks_for(uint32_t size)
{
    return (size + BOUNCE_BLOCK_SIZE - 1) / BOUNCE_BLOCK_SIZE;
}

static void flip_blocks(struct bounce_pool *pool, uint32_t first, uint32_t count)
{
    pool->taken[first / 64] ^= ((UINT64_C(1) << count) - 1) << first % 64;
}

/* Takes the lowest run of free blocks, which is the likeliest to be in a cache. -1: none. */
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

/* The stream keeps `awaited`, which lets it pass those who still wait. */
static void call_next_waiter(struct bounce_pool *pool)
{
    if (list_is_empty(&pool->waiters))
        return;

    struct stream *stream = list_first(&pool->waiters, struct stream, waiter_link);
    list_remove(&stream->waiter_link);
    job_wake(stream->job);
}

static void free_copy(struct copy *copy)
{
    struct bounce_pool *pool = &copy->staging->pools[block_of(copy) / POOL_BLOCKS];

    list_remove(&copy->link);
    copy->stream = NULL;
    flip_blocks(pool, block_of(copy) % POOL_BLOCKS, blocks_for(copy->skew + copy->size));
    call_next_waiter(pool);
}

/* The tenant may still be using the blocks of a copy that is not done. */
static void give_up(struct copy *copy)
{
    list_remove(&copy->link);
    copy->stream = NULL;
    if (copy->is_done)
        free_copy(copy);
}

static void remind_soon(struct staging *staging)
{
    struct engine *engine = staging->context->engine;
    uint64_t deadline_ns = engine->now_ns + WAKE_COPIER_NS;

    if (!timer_is_set(&staging->reminder) || staging->reminder.place.key > deadline_ns)
        timer_set(&engine->timers, &staging->reminder, deadline_ns);
}

/* Streams get room in the order in which they first found none. */
static struct copy *take_copy(struct stream *stream, struct staging *staging, int pool_index,
                              uint32_t size, bool needed)
{
    struct bounce_pool *pool = &staging->pools[pool_index];
    bool is_waiting = stream->awaited == pool && list_is_linked(&stream->waiter_link);
    bool was_called = stream->awaited == pool && !is_waiting;
    int block =
        was_called || list_is_empty(&pool->waiters) ? take_blocks(pool, blocks_for(size)) : -1;

    if (block >= 0) {
        if (was_called) {
            stream->awaited = NULL;
            call_next_waiter(pool);
        }
        return &staging->copies[pool_index * POOL_BLOCKS + block];
    }
    if (needed && !is_waiting) {
        list_remove(&stream->waiter_link);
        (was_called ? list_prepend : list_append)(&pool->waiters, &stream->waiter_link);
        stream->awaited = pool;
        remind_soon(staging);
    }
    return NULL;
}

void staging_wake_copier(struct staging *staging)
{
    struct context *context = staging->context;

    /* Pairs with the copier's last look for work, after it has set the flag. */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&context->page->copier_asleep, memory_order_relaxed) &&
        atomic_exchange(&context->page->copier_asleep, 0)) {
        send(staging->copier_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        context->engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
}

void staging_announce(struct engine *engine)
{
    struct staging *staging = engine->unannounced;

    if (likely(!staging))
        return;

    struct context_page *page = staging->context->page;
    engine->unannounced = NULL;
    atomic_store_explicit(&page->copies_posted, staging->posted, memory_order_release);
    context_rouse(staging->context, NAP_UNTIL_WORK);
    if (!atomic_load_explicit(&page->poller_copies, memory_order_relaxed))
        staging_wake_copier(staging);
}

/* The tenant hears of short copies in batches, so that it makes many with one system call. */
static void post(struct copy *copy, enum copy_kind kind, uint32_t qp_handle)
{
    struct staging *staging = copy->staging;
    struct context *context = staging->context;
    struct engine *engine = context->engine;
    struct context_page *page = context->page;
    uint32_t slot = staging->posted % BOUNCE_BLOCKS;

    page->copies[slot] = (struct copy_request){
        .address = copy->address,
        .size = copy->size,
        .qp_handle = qp_handle,
        .mr_handle = copy->mr_handle,
        .offset = offset_of(copy),
        .kind = kind,
    };
    staging->block_by_ticket[slot] = block_of(copy);
    if (staging->posted++ == staging->reaped) {
        staging->progress_ns = engine->now_ns;
        remind_soon(staging);
    }
    engine->turn.work += WORK_PER_REQUEST;
    if (engine->unannounced != staging)
        staging_announce(engine);
    engine->unannounced = staging;
    if (copy->size > SHORT_COPY_BYTES || staging->posted % COPIES_PER_ANNOUNCEMENT == 0)
        staging_announce(engine);
}

static struct copy *start_copy(struct stream *stream, const struct span *span, int pool_index,
                               uint32_t tag, bool needed)
{
    struct staging *staging = &span->context->staging;
    uint32_t skew = span->size > SHORT_COPY_BYTES ? span->address % CACHE_LINE : 0;
    uint32_t size = min_u64(span->size, LARGEST_COPY - skew);
    struct copy *copy = take_copy(stream, staging, pool_index, skew + size, needed);

    if (!copy) {
        if (needed)
            stream->waiting_tag = tag;
        return NULL;
    }
    /* Short copies that all began their blocks would compete for one set of the cache. */
    if (span->size <= SHORT_COPY_BYTES)
        skew = (copy - staging->copies) * CACHE_LINE % (BOUNCE_BLOCK_SIZE - SHORT_COPY_BYTES);
    *copy = (struct copy){.stream = stream,
                          .staging = staging,
                          .address = span->address,
                          .size = size,
                          .mr_handle = span->region->handle,
                          .tag = tag,
                          .skew = skew};
    list_append(pool_index == POOL_WRITES ? &stream->writes : &stream->fetches, &copy->link);
    return copy;
}

static void post_for(struct copy *copy, const struct span *span, enum copy_kind kind,
                     uint32_t qp_handle)
{
    mr_note_unmapped_access(span->region, copy->size);
    post(copy, kind, qp_handle);
}

/* A lone small copy is not worth waking the tenant for, but a run of them is. */
static bool prefers_kernel_copy(const struct stream *stream, const struct span *span)
{
    const struct staging *staging = &span->context->staging;

    return kernel_copy_is_open(span) &&
           (span->size >= SMALL_COPY_BYTES ||
            (stream->turn->kernel_copies < SMALL_KERNEL_COPIES_PER_TURN &&
             staging->posted == staging->reaped &&
             atomic_load_explicit(&span->context->page->copier_asleep, memory_order_relaxed)));
}

/* A kernel copy cannot be interrupted, so beside a tenant that needs low latency it is short. */
static uint32_t kernel_piece_size(const struct stream *stream, uint32_t size)
{
    return min_u64(size, port_has_sensitive_bystander(stream->owner->tenant, stream->peer)
                             ? stream->turn->piece_bytes
                             : ENGINE_SCRATCH_BYTES);
}

static bool writes_by_kernel(const struct stream *stream, const struct span *to,
                             const struct write_label *label)
{
    return list_is_empty(&stream->writes) &&
           !(label->is_polled_for && to->size < SMALL_COPY_BYTES) &&
           prefers_kernel_copy(stream, to);
}

/* A staged copy cannot be interrupted, since its size is settled first. */
static struct copy *start_write(struct stream *stream, const struct span *to, uint32_t tag)
{
    struct span piece = *to;

    piece.size = min_u64(to->size, stream->turn->piece_bytes);
    return start_copy(stream, &piece, POOL_WRITES, tag, true);
}

static uint32_t post_write(struct copy *copy, const struct span *to,
                           const struct write_label *label)
{
    post_for(copy, to,
             label->ends_write && copy->size == to->size ? COPY_IN_LAST_OF_WRITE : COPY_IN,
             label->qp_handle);
    return copy->size;
}

uint32_t stream_post_write(struct stream *stream, const struct span *to, const uint8_t *data,
                           const struct write_label *label)
{
    if (writes_by_kernel(stream, to, label)) {
        struct span piece = *to;

        piece.size = kernel_piece_size(stream, to->size);
        if (kernel_copy_write(&piece, data, label->ends_write && piece.size == to->size))
            return piece.size;
    }

    struct copy *copy = start_write(stream, to, label->tag);
    if (!copy)
        return 0;
    copy_bytes(bounce_of(copy), data, copy->size);
    return post_write(copy, to, label);
}

static struct write_list *list_of(const struct copy *copy)
{
    return (struct write_list *)bounce_of(copy) - 1;
}

struct copy *stream_open_list(struct stream *stream, const struct span *first, uint32_t tag)
{
    struct span block = *first;

    block.size = 1;

    struct copy *copy = start_copy(stream, &block, POOL_WRITES, tag, false);
    if (copy) {
        copy->skew = sizeof(struct write_list);
        copy->size = 0;
    }
    return copy;
}

bool stream_add_to_list(struct copy *list, uint64_t address, const uint8_t *data, uint32_t size)
{
    if (list->listed == WRITE_LIST_LENGTH || list->skew + list->size + size > BOUNCE_BLOCK_SIZE)
        return false;
    list_of(list)->writes[list->listed].address = address;
    list_of(list)->writes[list->listed++].size = size;
    copy_bytes(bounce_of(list) + list->size, data, size);
    list->size += size;
    return true;
}

void stream_close_list(struct copy *list, const struct span *first, uint32_t qp_handle)
{
    if (!list->listed) {
        free_copy(list);
        return;
    }
    list_of(list)->count = list->listed;
    list_of(list)->landed = 0;
    post_for(list, first, COPY_IN_LIST, qp_handle);
    staging_announce(list->staging->context->engine);
}

bool stream_can_pull(const struct stream *stream, const struct span *from, uint32_t request_size)
{
    return !stream->must_fetch && list_is_empty(&stream->fetches) &&
           (request_size >= SMALL_COPY_BYTES ? kernel_copy_is_open(from)
                                             : prefers_kernel_copy(stream, from));
}

static uint32_t fall_back_to_fetch(struct stream *stream)
{
    stream->must_fetch = true;
    job_wake(stream->job);
    return 0;
}

uint32_t stream_pull(struct stream *stream, const struct span *to, const struct span *from,
                     const struct write_label *label)
{
    struct span source = *from, piece = *to;
    struct write_label piece_label = *label;

    source.size = piece.size = kernel_piece_size(stream, to->size);
    piece_label.ends_write &= piece.size == to->size;
    if (to->direct) {
        if (!list_is_empty(&stream->writes))
            return 0;
        atomic_thread_fence(memory_order_release);
        return kernel_copy_read(&source, to->direct, piece_label.ends_write)
                   ? source.size
                   : fall_back_to_fetch(stream);
    }
    if (to->size < PIPELINED_BYTES && writes_by_kernel(stream, to, label)) {
        uint8_t *scratch = stream->owner->engine->scratch + to->address % CACHE_LINE;

        return kernel_copy_read(&source, scratch, false)
                   ? stream_post_write(stream, &piece, scratch, &piece_label)
                   : fall_back_to_fetch(stream);
    }

    struct copy *copy = start_copy(stream, &piece, POOL_WRITES, label->tag, true);
    if (!copy)
        return 0;
    source.size = copy->size;
    if (kernel_copy_read(&source, bounce_of(copy), false))
        return post_write(copy, to, label);
    free_copy(copy);
    return fall_back_to_fetch(stream);
}

bool staging_has_room(const struct staging *staging, uint32_t writes)
{
    const struct bounce_pool *pool = &staging->pools[POOL_WRITES];

    for (size_t word = 0; word < ARRAY_SIZE(pool->taken); word++)
        writes += __builtin_popcountll(pool->taken[word]);
    return writes <= POOL_BLOCKS;
}

bool staging_is_silent(const struct staging *staging)
{
    return staging->posted != staging->reaped &&
           staging->context->engine->now_ns - staging->progress_ns >= GIVE_UP_NS;
}

void staging_post_write(const struct span *to, const uint8_t *data, uint32_t qp_handle)
{
    struct staging *staging = &to->context->staging;
    struct copy *copy =
        &staging->copies[POOL_WRITES * POOL_BLOCKS + take_blocks(&staging->pools[POOL_WRITES], 1)];

    *copy = (struct copy){.staging = staging,
                          .address = to->address,
                          .size = to->size,
                          .mr_handle = to->region->handle};
    list_init(&copy->link);
    copy_bytes(bounce_of(copy), data, copy->size);
    post_for(copy, to, COPY_IN, qp_handle);
}

uint32_t stream_fetch_if_staged(struct stream *stream, const struct span *from, uint32_t tag)
{
    if (from->direct)
        return from->size;

    /* A kernel copy takes the engine's own time, so nothing is gained by making it early. */
    bool is_first = list_is_empty(&stream->fetches);
    bool by_kernel = prefers_kernel_copy(stream, from);
    struct span piece = *from;

    if (by_kernel && !is_first)
        return 0;
    if (by_kernel)
        piece.size = kernel_piece_size(stream, from->size);

    struct copy *copy = start_copy(stream, &piece, POOL_FETCHES, tag, is_first);
    if (!copy)
        return 0;
    stream->must_fetch = false;
    piece.size = copy->size;
    copy->is_done = by_kernel && kernel_copy_read(&piece, bounce_of(copy), false);
    if (!copy->is_done)
        post_for(copy, from, COPY_OUT, NO_HANDLE);
    return copy->size;
}

bool stream_fetch_atomically(struct stream *stream, const struct span *word, enum copy_kind kind,
                             const struct operands *operands, uint32_t tag)
{
    struct copy *copy = start_copy(stream, word, POOL_FETCHES, tag, true);

    if (!copy)
        return false;
    /* With no write to wait for, the stream is never made to let go of this fetch. */
    list_remove(&stream->waiter_link);
    memcpy(bounce_of(copy), operands, sizeof(*operands));
    post_for(copy, word, kind, NO_HANDLE);
    return true;
}

bool stream_is_fetching(const struct stream *stream, const struct span *from, uint32_t tag)
{
    if (list_is_empty(&stream->fetches))
        return false;

    const struct copy *copy = list_first(&stream->fetches, struct copy, link);
    return copy->tag == tag && copy->staging == &from->context->staging &&
           copy->address + copy->used == from->address;
}

const uint8_t *stream_fetched(const struct stream *stream, uint32_t *size)
{
    const struct copy *copy = list_first(&stream->fetches, struct copy, link);

    if (!copy->is_done || (stream->fault && !counter_before(copy->tag, stream->fault_tag)))
        return NULL;
    *size = min_u64(*size, copy->size - copy->used);
    return bounce_of(copy) + copy->used;
}

const uint8_t *stream_await(struct stream *stream, struct span *from, uint32_t tag)
{
    if (stream_is_fetching(stream, from, tag))
        return stream_fetched(stream, &from->size);
    /* Unless room is short, a session has just moved or dropped the region: look at it again. */
    if (!list_is_linked(&stream->waiter_link))
        job_wake(stream->job);
    return NULL;
}

void stream_use_fetched(struct stream *stream, uint32_t size)
{
    struct copy *copy = list_first(&stream->fetches, struct copy, link);

    copy->used += size;
    if (copy->used == copy->size)
        free_copy(copy);
}

void stream_init(struct stream *stream, struct job *job, struct context *owner)
{
    *stream = (struct stream){.job = job, .owner = owner, .turn = &owner->engine->turn};
    list_init(&stream->writes);
    list_init(&stream->fetches);
    list_init(&stream->waiter_link);
}

void stream_drop_fetches(struct stream *stream)
{
    list_for_each (copy, &stream->fetches, struct copy, link)
        give_up(copy);
}

void stream_reset(struct stream *stream)
{
    list_remove(&stream->waiter_link);
    stream_drop_fetches(stream);
    list_for_each (copy, &stream->writes, struct copy, link)
        give_up(copy);
    stream_init(stream, stream->job, stream->owner);
}

static void set_fault(struct stream *stream, enum stream_fault fault, uint32_t tag)
{
    if (!stream->fault || counter_before(tag, stream->fault_tag)) {
        stream->fault = fault;
        stream->fault_tag = tag;
    }
    job_wake(stream->job);
}

static void finish_copy(struct copy *copy, bool failed)
{
    struct stream *stream = copy->stream;
    struct context *context = copy->staging->context;

    context->tenant->counters.staged_bytes += copy->size;
    context->engine->turn.work += WORK_PER_REQUEST;
    copy->is_done = true;
    if (stream && failed)
        set_fault(stream, stream->owner == context ? FAULT_OWN_MEMORY : FAULT_PEER_MEMORY,
                  copy->tag +
                      (copy->listed ? min_u64(list_of(copy)->landed, copy->listed - 1) : 0));
    else if (stream)
        job_wake(stream->job);
    if (!stream || !is_fetch(copy))
        free_copy(copy);
}

void staging_reap(struct staging *staging)
{
    struct context_page *page = staging->context->page;
    uint32_t done = atomic_load_explicit(&page->copies_done, memory_order_acquire);

    if (done == staging->reaped || done - staging->reaped > staging->posted - staging->reaped)
        return;
    for (; staging->reaped != done; staging->reaped++) {
        uint32_t slot = staging->reaped % BOUNCE_BLOCKS;

        finish_copy(&staging->copies[staging->block_by_ticket[slot]], page->copies[slot].failed);
    }
    staging->progress_ns = staging->context->engine->now_ns;
    remind_soon(staging);
}

static void give_up_on_tenant(struct staging *staging)
{
    for (uint32_t block = 0; block < BOUNCE_BLOCKS; block++) {
        struct copy *copy = &staging->copies[block];

        if (copy->stream && copy->stream->owner != staging->context) {
            set_fault(copy->stream, FAULT_PEER_SILENT, copy->tag);
            give_up(copy);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        list_for_each (stream, &staging->pools[i].waiters, struct stream, waiter_link) {
            if (stream->owner != staging->context) {
                list_remove(&stream->waiter_link);
                set_fault(stream, FAULT_PEER_SILENT, stream->waiting_tag);
            }
        }
    }
}

/* Streams that cannot write here must not sit on bytes that they fetched from someone else. */
static void release_blocked_writers(struct staging *staging)
{
    for (uint32_t block = 0; block < POOL_BLOCKS; block++) {
        struct stream *stream = staging->copies[POOL_WRITES * POOL_BLOCKS + block].stream;

        if (stream)
            stream_drop_fetches(stream);
    }
    list_for_each (stream, &staging->pools[POOL_WRITES].waiters, struct stream, waiter_link)
        stream_drop_fetches(stream);
}

static void remind(struct timer *reminder)
{
    struct staging *staging = container_of(reminder, struct staging, reminder);
    struct engine *engine = staging->context->engine;
    bool is_owed = staging->posted != staging->reaped;
    uint64_t stalled_ns = is_owed ? engine->now_ns - staging->progress_ns : 0;
    bool has_waiters = false;

    /* A poller on the engine's core has had no chance yet. */
    if (stalled_ns >= (engine->idling.is_awaited ? RELEASE_NS : WAKE_COPIER_NS))
        staging_wake_copier(staging);
    if (stalled_ns >= RELEASE_NS)
        release_blocked_writers(staging);
    if (staging_is_silent(staging))
        give_up_on_tenant(staging);
    /* A waiter that was called may never have come, and then no copy's end will call the next. */
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++) {
        if (!is_owed)
            call_next_waiter(&staging->pools[i]);
        has_waiters |= !list_is_empty(&staging->pools[i].waiters);
    }
    if (is_owed || has_waiters)
        timer_set(&engine->timers, reminder,
                  engine->now_ns + clamp_u64(stalled_ns, WAKE_COPIER_NS, RAREST_REMINDER_NS));
}

void staging_abandon(struct staging *staging)
{
    staging_announce(staging->context->engine);
    staging_reap(staging);
    give_up_on_tenant(staging);
    timer_cancel(&staging->context->engine->timers, &staging->reminder);
}

int staging_open(struct staging *staging, struct context *context, struct descriptors *for_tenant)
{
    int ends[2];

    staging->context = context;
    staging->reminder.fire = remind;
    for (size_t i = 0; i < ARRAY_SIZE(staging->pools); i++)
        list_init(&staging->pools[i].waiters);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    shutdown(ends[1], SHUT_RD);
    for_tenant->fds[for_tenant->count++] = ends[0];
    staging->copier_fd = ends[1];
    return 0;
}

void staging_close(struct staging *staging)
{
    if (staging->copier_fd >= 0)
        close(staging->copier_fd);
}
