#include "services/swap/store/span.h"

/* Jobs reserved for critical applications, so that other requests cannot take them all. */
#define CRITICAL_JOBS 16

uint32_t span_select(const struct swap_span *span, uint32_t pages, uint32_t bits)
{
    uint32_t selected = 0;

    for_each_bit (page, pages)
        selected |= !!(span->store->states[span->base + page] & bits) << page;
    return selected;
}

void span_claim(struct swap_span *span)
{
    struct store *store = span->store;

    while (span_select(span, span->pages, PAGE_BUSY) ||
           store->free_job_count <= (span->application->config.is_critical ? 0 : CRITICAL_JOBS))
        store_wait(store, NEVER);
    span_claim_with(span, store->free_jobs[--store->free_job_count]);
}

void span_claim_with(struct swap_span *span, struct swap_job *job)
{
    struct store *store = span->store;

    for_each_bit (page, span->pages)
        store->states[span->base + page] |= PAGE_BUSY;
    span->job = job;
    span->job->entry.application = span->application;
    span->cipher = &store->ciphers->each[span->job - store->traffic.jobs];
    span->edges = &store->edges[span->job - store->traffic.jobs];
    store_chunk_of(store, span->base)->claims++;
}

void span_release(struct swap_span *span)
{
    struct store *store = span->store;

    for_each_bit (page, span->pages)
        store->states[span->base + page] &= ~PAGE_BUSY;
    store->free_jobs[store->free_job_count++] = span->job;
    store_chunk_of(store, span->base)->claims--;
    store_wake_waiters(store);
}

uint32_t span_decrypt(const struct swap_span *span, const uint8_t *buffer, uint32_t pages)
{
    uint32_t right = 0;

    for_each_bit (page, pages) {
        uint8_t *plaintext = span->plaintexts[page] ? span->plaintexts[page] : span->edges->first;

        right |= page_decrypt(span->cipher, buffer + page * SWAP_PAGE_BYTES, plaintext,
                              &span->store->seals[span->base + page])
                 << page;
    }
    return right;
}

/* Runs the span's job to its end, without the lock. For a read, returns the authentic pages. */
static uint32_t run_job(struct swap_span *span, enum swap_kind kind, uint32_t run, uint32_t links)
{
    struct store *store = span->store;
    struct swap_job *job = span->job;

    traffic_start(store, job, kind, span->base + __builtin_ctz(run), __builtin_popcount(run),
                  links);
    pthread_mutex_unlock(&store->lock);
    traffic_await(store, job);

    uint32_t right = kind == KIND_DEMAND && !job->failed ? span_decrypt(span, job->buffer, run) : 0;
    pthread_mutex_lock(&store->lock);
    traffic_release(store, job);
    return right;
}

/* Picks one of `links` by the extent's number, which spreads reads over the replicas. */
static uint32_t choose_link(const struct swap_span *span, uint32_t links)
{
    for (uint32_t skips = span->base / EXTENT_PAGES % __builtin_popcount(links); skips; skips--)
        links &= links - 1;
    return links & -links;
}

/*
 * Drops one link's copies of pages that failed authentication. A page's last copy is kept, since
 * only the transfer may have been bad. Returns the pages for which it was the last copy.
 */
static uint32_t drop_bad_copies(struct swap_span *span, uint32_t pages, uint32_t link)
{
    struct store *store = span->store;
    uint32_t with_others = span_select(span, pages, PAGE_COPIES & ~link);

    store->bad_copies += __builtin_popcount(pages);
    for_each_bit (page, with_others) {
        store->states[span->base + page] &= ~link;
        store_chunk_of(store, span->base)->needs_repair = true;
    }
    return pages & ~with_others;
}

bool span_is_withdrawn(const struct swap_span *span)
{
    pthread_mutex_unlock(&span->store->lock);

    bool is_withdrawn = store_is_withdrawn(span->store);
    pthread_mutex_lock(&span->store->lock);
    return is_withdrawn;
}

uint32_t span_load(struct swap_span *span, uint32_t pages)
{
    struct store *store = span->store;
    uint32_t loaded = 0, failed_once = 0;
    uint64_t waiting_ns = 0;

    while (pages) {
        uint32_t copies = store->states[span->base + __builtin_ctz(pages)] & PAGE_COPIES;
        uint32_t reachable = copies & store->up;

        if (!reachable) {
            if (!store_await_links(store, copies, &waiting_ns))
                pages &= pages - 1;
            /*
             * A thread that waited on would keep the kernel's closed connection from being
             * replaced.
             */
            else if (span_is_withdrawn(span))
                break;
            continue;
        }

        uint32_t link = choose_link(span, reachable);
        uint32_t run = pages_first_run(span_select(span, pages, link));
        uint32_t right = run_job(span, KIND_DEMAND, run, link);
        uint32_t last = span->job->failed ? 0 : drop_bad_copies(span, run & ~right, link);

        /* A last copy gets a second read before the page is given up. */
        loaded |= right;
        pages &= ~(right | (last & failed_once));
        failed_once |= last;
    }
    return loaded;
}

uint32_t span_copy_to(struct swap_span *span, uint32_t run, uint32_t links)
{
    uint32_t *states = span->store->states + span->base;

    for_each_bit (page, run)
        states[page] &= ~links;
    run_job(span, KIND_STORE, run, links);
    links &= ~span->job->failed;
    for_each_bit (page, run)
        states[page] |= links;
    return links;
}
