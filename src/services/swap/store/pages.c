/*
 * The store's read, write and discard. A request for any range of bytes is cut at extent
 * boundaries. Each part claims its pages as a span, and a page that is written only in part is read
 * first.
 *
 * These functions run in the requesting thread. They hold the store's lock, except where they drop
 * it to wait, to run a cipher or to touch the request's buffer.
 */
#include <errno.h>

#include "services/swap/store/journal.h"
#include "services/swap/store/prefetch.h"

/* The bytes of a request that lie in one extent. */
struct page_part {
    struct swap_span span;
    uint32_t offset, size; /* In the extent. */
    uint32_t partial;      /* The pages that the part covers only partly. */
};

static struct page_part cut_part(struct store *store, struct application *application,
                                 uint64_t offset, uint64_t size)
{
    uint32_t start = offset % EXTENT_BYTES, end = min_u64(start + size, EXTENT_BYTES);
    uint32_t first = start / SWAP_PAGE_BYTES, last = (end - 1) / SWAP_PAGE_BYTES;

    return (struct page_part){
        {store, application, offset / EXTENT_BYTES * EXTENT_PAGES,
         .pages = pages_from(first, last - first + 1)},
        start,
        end - start,
        !!(start % SWAP_PAGE_BYTES) << first | !!(end % SWAP_PAGE_BYTES) << last,
    };
}

/* The bytes that a part has in one of its pages. */
struct page_overlap {
    uint32_t in_page, in_part, size;
};

static struct page_overlap overlap_of(const struct page_part *part, uint32_t page)
{
    uint32_t start = max_u64(part->offset, page * SWAP_PAGE_BYTES);
    uint32_t end = min_u64(part->offset + part->size, (page + 1) * SWAP_PAGE_BYTES);

    return (struct page_overlap){start % SWAP_PAGE_BYTES, start - part->offset, end - start};
}

/* A page is decrypted whole, so a partly covered page needs a buffer other than the request's. */
static void place_partial_pages(struct page_part *part)
{
    struct swap_span *span = &part->span;

    for_each_bit (page, part->partial)
        span->plaintexts[page] =
            page == part->offset / SWAP_PAGE_BYTES ? span->edges->first : span->edges->last;
}

/*
 * Fills the pages' plaintext buffers from the readahead, from a server or with zeros. Returns 0,
 * -EIO or -ECANCELED.
 */
static int fill(struct swap_span *span, uint32_t pages)
{
    uint32_t present = span_select(span, pages, PAGE_PRESENT);
    uint32_t missing = present & ~prefetch_take(span, present);

    if (pages & ~present) {
        /* The request's buffer may fault, which must not happen under the lock. */
        pthread_mutex_unlock(&span->store->lock);
        for_each_bit (page, pages & ~present)
            memset(span->plaintexts[page], 0, SWAP_PAGE_BYTES);
        pthread_mutex_lock(&span->store->lock);
    }
    if (span_load(span, missing) == missing)
        return 0;
    return span_is_withdrawn(span) ? -ECANCELED : -EIO;
}

static int read_part(struct page_part *part, uint8_t *bytes)
{
    struct swap_span *span = &part->span;

    place_partial_pages(part);
    for_each_bit (page, span->pages & ~part->partial)
        span->plaintexts[page] = bytes + overlap_of(part, page).in_part;

    int error = fill(span, span->pages);
    if (error)
        return error;

    bool has_prefetched = prefetch_follow(span);
    if (!has_prefetched && !part->partial)
        return 0;
    pthread_mutex_unlock(&span->store->lock);
    for_each_bit (page, part->partial) {
        struct page_overlap overlap = overlap_of(part, page);

        memcpy(bytes + overlap.in_part, span->plaintexts[page] + overlap.in_page, overlap.size);
    }
    if (has_prefetched)
        traffic_arm_cq(span->store);
    pthread_mutex_lock(&span->store->lock);
    return 0;
}

/*
 * Encrypts a page, after merging the new bytes into a partial page's old bytes. The lock is not
 * held.
 */
static bool encrypt_page(struct page_part *part, uint32_t page, const uint8_t *bytes,
                         struct page_seal *seal)
{
    static const uint8_t zeros[SWAP_PAGE_BYTES];
    struct swap_span *span = &part->span;
    struct page_overlap overlap = overlap_of(part, page);
    const uint8_t *plaintext = bytes ? bytes + overlap.in_part : zeros;

    if (part->partial >> page & 1) {
        memcpy(span->plaintexts[page] + overlap.in_page, plaintext, overlap.size);
        plaintext = span->plaintexts[page];
    }
    return page_encrypt(span->cipher, plaintext, span_bytes(span, page), seal);
}

/*
 * Writes zeros if `bytes` is NULL. The new seals replace the old only once a server has the pages.
 */
static int write_part(struct page_part *part, const uint8_t *bytes)
{
    struct swap_span *span = &part->span;
    struct page_seal seals[EXTENT_PAGES];

    place_partial_pages(part);

    int error = fill(span, part->partial);
    if (error)
        return error;

    bool overwrites = span_select(span, span->pages, PAGE_PRESENT);
    pthread_mutex_unlock(&span->store->lock);
    error = store_is_withdrawn(span->store) ? -ECANCELED : 0;
    for_each_bit (page, span->pages)
        error = error || encrypt_page(part, page, bytes, &seals[page]) ? error : -EIO;
    if (!error && overwrites)
        journal_record(span, seals);
    pthread_mutex_lock(&span->store->lock);
    prefetch_forget(span, span->pages);
    return error ? error : journal_commit(span, seals);
}

static int discard_part(struct page_part *part)
{
    struct swap_span *span = &part->span;
    struct chunk *chunk = store_chunk_of(span->store, span->base);

    if (!span_select(span, span->pages, PAGE_PRESENT))
        return 0;
    pthread_mutex_unlock(&span->store->lock);

    int error = store_is_withdrawn(span->store) ? -ECANCELED : 0;
    pthread_mutex_lock(&span->store->lock);

    uint32_t kept = span_select(span, part->partial, PAGE_PRESENT);
    if (error || (kept && (error = write_part(part, NULL))))
        return error;
    prefetch_forget(span, span->pages);
    for_each_bit (page, span_select(span, span->pages & ~kept, PAGE_PRESENT)) {
        span->store->states[span->base + page] = PAGE_BUSY;
        chunk->present--;
    }
    chunk->needs_repair |= !chunk->present && chunk->holders;
    return 0;
}

/* A read has `to`, a write `from`, and a discard neither. */
static int run_request(struct store *store, struct application *application, uint8_t *to,
                       const uint8_t *from, uint64_t offset, uint64_t size)
{
    int error = 0;

    for (uint64_t done = 0; !error && done < size;) {
        struct page_part part = cut_part(store, application, offset + done, size - done);

        pthread_mutex_lock(&store->lock);
        span_claim(&part.span);
        error = to     ? read_part(&part, to + done)
                : from ? write_part(&part, from + done)
                       : discard_part(&part);
        span_release(&part.span);
        store->failed_requests += error && error != -ECANCELED;
        pthread_mutex_unlock(&store->lock);
        done += part.size;
    }
    return error;
}

int store_read(struct store *store, struct application *application, void *bytes, uint64_t offset,
               uint64_t size)
{
    return run_request(store, application, bytes, NULL, offset, size);
}

int store_write(struct store *store, struct application *application, const void *bytes,
                uint64_t offset, uint64_t size)
{
    return run_request(store, application, NULL, bytes, offset, size);
}

int store_discard(struct store *store, struct application *application, uint64_t offset,
                  uint64_t size)
{
    return run_request(store, application, NULL, NULL, offset, size);
}
