#include <errno.h>
#include <fcntl.h>

#include "base/os/futex.h"
#include "services/adapter/adapter.h"
#include "services/swap/store/store.h"

#define POLL_NS (60 * MICROSECOND)
#define BATCH 16
#define STAMP_SHIFT 4 /* A stamp counts units of 16 ns, so it wraps after about a minute. */

/* The wr_id of a READ or a WRITE. `stamp` is the time of posting. */
union link_io_id {
    struct {
        uint16_t job;
        uint8_t link, pages;
        uint32_t stamp;
    };
    uint64_t whole;
};

void traffic_init(struct traffic *traffic, const struct export_settings *settings)
{
    scheduler_init(&traffic->scheduler);
    traffic->tuner.switches = settings->switches;
    tuner_set(&traffic->tuner, &settings->tuning);
    pthread_cond_init(&traffic->retuned, NULL);
    traffic->wake_fd = -1;
    for (size_t i = 0; i < JOBS; i++)
        list_init(&traffic->jobs[i].entry.link);
}

static bool is_unsafe(const struct export_settings *settings, const struct ibv_context *device)
{
    for (size_t i = 0; i < ARRAY_SIZE(settings->unsafe_devices); i++) {
        if (strcmp(settings->unsafe_devices[i], device->device->name) == 0)
            return true;
    }
    return false;
}

static int open_queue(struct store *store, struct ibv_context *device, struct reason *reason)
{
    struct traffic *traffic = &store->traffic;

    if (is_unsafe(store->settings, device))
        return reason_set(reason, -EPERM,
                          "the pages would pass through a daemon that may itself be swapped out; "
                          "start it as 'fairverbsd --for-swap yes', or give --not-for-swap");
    if (!(traffic->pd = ibv_alloc_pd(device)) ||
        !(traffic->channel = ibv_create_comp_channel(device)) ||
        fcntl(traffic->channel->fd, F_SETFL, O_NONBLOCK) ||
        !(traffic->cq = ibv_create_cq(device, (int)(LINK_QUEUE_DEPTH * store->link_count), NULL,
                                      traffic->channel, 0)))
        return adapter_error("making a completion queue", reason);
    return 0;
}

int traffic_use_device(struct store *store, struct ibv_context *device, struct reason *reason)
{
    struct traffic *traffic = &store->traffic;
    int error;

    if (traffic->buffers.bytes)
        return !device || traffic->pd->context == device
                   ? 0
                   : reason_set(reason, -EXDEV, "it is reached by another device than the first");
    if ((device && (error = open_queue(store, device, reason))) ||
        (error = registered_create(&traffic->buffers, traffic->pd, NULL, JOBS * EXTENT_BYTES, 0,
                                   reason)))
        return error;
    for (size_t i = 0; i < JOBS; i++)
        traffic->jobs[i].buffer = traffic->buffers.bytes + i * EXTENT_BYTES;
    return 0;
}

void traffic_release(struct store *store, struct swap_job *job)
{
    for_each_bit (link, job->links) {
        store->links[link].users--;
        job->grants[link].users--;
    }
    store_wake_waiters(store);
}

static void finish(struct store *store, struct swap_job *job, uint64_t now_ns)
{
    struct traffic *traffic = &store->traffic;

    traffic->requests++;
    traffic->pages += job->entry.pages;
    traffic->latency_ns += now_ns - min_u64(now_ns, job->started_ns);
    traffic->unpolled -= job->is_unpolled;
    if (job->entry.kind == KIND_PREFETCH)
        traffic_release(store, job);
    job->is_pending = false;
    if (job->has_sleeper)
        futex_wake(&job->is_pending);
}

static void complete_io(struct store *store, union link_io_id id, bool has_worked, uint64_t now_ns)
{
    struct swap_job *job = &store->traffic.jobs[id.job];
    uint64_t delay_ns = (uint64_t)((uint32_t)(now_ns >> STAMP_SHIFT) - id.stamp) << STAMP_SHIFT;

    scheduler_note_done(&store->traffic.scheduler, id.pages, has_worked ? delay_ns : 0, now_ns);
    if (!has_worked) {
        job->failed |= 1 << id.link;
        store_mark_link_down(&store->links[id.link]);
    }
    if (!--job->ios_in_flight && job->entry.issued == job->entry.pages)
        finish(store, job, now_ns);
}

/* Posts the job's `pages` most recently issued pages, on each of its links. */
static void start_piece(struct store *store, struct swap_job *job, uint32_t pages, uint64_t now_ns)
{
    uint64_t page = job->first_page + job->entry.issued - pages;

    job->ios_in_flight += job->entry.copies;
    for_each_bit (index, job->links) {
        struct swap_link *link = &store->links[index];
        union link_io_id id = {{job - store->traffic.jobs, index, pages, now_ns >> STAMP_SHIFT}};
        struct link_io io = {id.whole,
                             job->entry.kind == KIND_STORE,
                             job->buffer + page % EXTENT_PAGES * SWAP_PAGE_BYTES,
                             pages * SWAP_PAGE_BYTES,
                             &job->grants[index],
                             page % store->chunk_pages * SWAP_PAGE_BYTES};
        enum link_io_result start =
            store->up >> index & 1 ? link->backend->start(link, &io) : LINK_IO_FAILED;

        if (start != LINK_IO_POSTED)
            complete_io(store, id, start == LINK_IO_DONE, now_ns);
    }
}

void traffic_dispatch(struct store *store)
{
    struct traffic *traffic = &store->traffic;
    uint32_t pages;

    for (struct scheduler_entry *entry;
         traffic->scheduler.backlog &&
         (entry = scheduler_next(&traffic->scheduler, !traffic->tuner.threads, &pages));)
        start_piece(store, container_of(entry, struct swap_job, entry), pages, clock_now_ns());
}

void traffic_start(struct store *store, struct swap_job *job, enum swap_kind kind,
                   uint64_t first_page, uint32_t count, uint32_t links)
{
    struct traffic *traffic = &store->traffic;
    struct scheduler_entry *entry = &job->entry;

    entry->kind = kind;
    entry->pages = count;
    entry->copies = __builtin_popcount(links);
    entry->issued = 0;
    job->grants = store_chunk_of(store, first_page)->grants;
    job->first_page = first_page;
    job->links = links;
    job->failed = 0;
    job->started_ns = clock_now_ns();
    job->has_sleeper = false;
    job->is_pending = true;
    /*
     * While the scheduler runs, its threads do the polling. Only critical applications then poll
     * for themselves, which leaves them the cores.
     */
    job->is_unpolled = kind == KIND_PREFETCH ||
                       (traffic->tuner.threads && !entry->application->config.is_critical);
    traffic->unpolled += job->is_unpolled;
    for_each_bit (link, links) {
        store->links[link].users++;
        job->grants[link].users++;
    }
    traffic->backlog += traffic->scheduler.backlog;
    if (traffic->tuner.threads) {
        scheduler_enqueue(&traffic->scheduler, entry, job->started_ns);
        traffic_dispatch(store);
    } else {
        scheduler_pass(&traffic->scheduler, entry);
        start_piece(store, job, count, job->started_ns);
    }
}

bool traffic_reap(struct store *store)
{
    struct ibv_wc completions[BATCH];
    int count = store->traffic.cq ? ibv_poll_cq(store->traffic.cq, BATCH, completions) : 0;

    if (count <= 0)
        return false;
    pthread_mutex_lock(&store->lock);

    uint64_t now_ns = clock_now_ns();
    for (int i = 0; i < count; i++) {
        if (completions[i].wr_id != MAILBOX_SEND_ID)
            complete_io(store, (union link_io_id){.whole = completions[i].wr_id},
                        completions[i].status == IBV_WC_SUCCESS, now_ns);
    }
    traffic_dispatch(store);
    pthread_mutex_unlock(&store->lock);
    return true;
}

void traffic_arm_cq(struct store *store)
{
    if (!store->traffic.cq)
        return;
    ibv_req_notify_cq(store->traffic.cq, 0);
    while (traffic_reap(store))
        continue;
}

void traffic_await(struct store *store, struct swap_job *job)
{
    uint64_t end_ns = job->started_ns + POLL_NS;

    while (job->is_pending && !job->is_unpolled && (traffic_reap(store) || clock_now_ns() < end_ns))
        continue;
    if (!job->is_pending)
        return;
    pthread_mutex_lock(&store->lock);
    store->traffic.unpolled += job->is_pending && !job->is_unpolled;
    job->is_unpolled = job->has_sleeper = true;
    pthread_mutex_unlock(&store->lock);
    traffic_arm_cq(store);
    while (job->is_pending)
        futex_wait(&job->is_pending, true, NEVER);
}
