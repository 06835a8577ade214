#include "services/swap/store/prefetch.h"

/*
 * The most pages that the kernel reads for one fault. Larger reads are a stream, and need no
 * prefetch.
 */
#define MAX_FAULT_PAGES 8
#define MIN_STREAK 2
#define EXTENTS_AHEAD 2

static size_t cache_index(uint64_t page)
{
    return page / EXTENT_PAGES % PREFETCH_JOBS;
}

static struct swap_job *job_of(struct store *store, uint64_t page)
{
    return &store->traffic.jobs[REQUEST_JOBS + cache_index(page)];
}

/*
 * Prefetches from `page` toward its extent's end: one run of pages that are on one link and not
 * busy.
 */
static bool read_ahead(const struct swap_span *origin, uint64_t page)
{
    struct store *store = origin->store;
    struct readahead *ahead = &store->readaheads[cache_index(page)];
    struct swap_job *job = job_of(store, page);
    struct swap_span span = {store, .base = page - page % EXTENT_PAGES};
    uint32_t first = page % EXTENT_PAGES, links = store->states[page] & store->up;

    if (job->is_pending || ahead->readers || !links ||
        (ahead->extent == page / EXTENT_PAGES && ahead->pages >> first))
        return false;

    uint32_t link = links & -links & store_chunk_of(store, page)->holders;
    uint32_t pages = span_select(&span, pages_from(first, EXTENT_PAGES - first), link);
    uint32_t run = pages_first_run(pages & ~span_select(&span, pages, PAGE_BUSY));
    if (!run)
        return false;
    *ahead = (struct readahead){page / EXTENT_PAGES, run, 0};
    job->entry.application = origin->application;
    traffic_start(store, job, KIND_PREFETCH, span.base + __builtin_ctz(run),
                  __builtin_popcount(run), link);
    return true;
}

bool prefetch_follow(const struct swap_span *span)
{
    struct application *application = span->application;
    uint32_t count = __builtin_popcount(span->pages);
    uint64_t page = span->base + __builtin_ctz(span->pages);
    uint64_t end = (uint64_t)span->store->chunk_count * span->store->chunk_pages;
    bool has_started = false;

    application->streak =
        page == application->next_page ? min_u64(application->streak + 1, MIN_STREAK) : 0;
    application->next_page = page += count;
    if (application->streak < MIN_STREAK || count > MAX_FAULT_PAGES)
        return false;
    for (int i = 0; i <= EXTENTS_AHEAD && page < end; i++, page = align_up(page + 1, EXTENT_PAGES))
        has_started |= read_ahead(span, page);
    return has_started;
}

uint32_t prefetch_take(struct swap_span *span, uint32_t pages)
{
    struct store *store = span->store;
    struct readahead *ahead = &store->readaheads[cache_index(span->base)];
    struct swap_job *job = job_of(store, span->base);

    if (ahead->extent != span->base / EXTENT_PAGES || !(pages &= ahead->pages))
        return 0;
    ahead->pages &= ~pages;
    ahead->readers++;
    scheduler_promote(&job->entry);
    pthread_mutex_unlock(&store->lock);
    traffic_await(store, job);
    pages = job->failed ? 0 : span_decrypt(span, job->buffer, pages);
    pthread_mutex_lock(&store->lock);
    ahead->readers--;
    span->application->prefetch_hits += __builtin_popcount(pages);
    return pages;
}

void prefetch_forget(const struct swap_span *span, uint32_t pages)
{
    struct readahead *ahead = &span->store->readaheads[cache_index(span->base)];

    if (ahead->extent == span->base / EXTENT_PAGES)
        ahead->pages &= ~pages;
}
