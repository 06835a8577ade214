/*
 * A span is a set of pages in one extent that one operation has claimed, together with a job to
 * move them. Sets of pages are bit masks, in which bit 0 is the extent's first page.
 *
 * The caller holds the store's lock, except for span_decrypt(). Functions that wait drop the lock.
 */
#pragma once

#include "services/swap/store/store.h"

struct swap_span {
    struct store *store;
    struct application *application;
    uint64_t base; /* The extent's first page. */
    uint32_t pages;
    /* span_claim() sets these three. */
    struct swap_job *job;
    struct page_cipher *cipher;
    struct edge_pages *edges;
    /* Where to decrypt each page. A page with a NULL entry is only authenticated. */
    uint8_t *plaintexts[EXTENT_PAGES];
};

static inline uint32_t pages_from(uint32_t first, uint32_t count)
{
    return ((1U << count) - 1) << first;
}

/* The lowest run of adjacent pages in the set. */
static inline uint32_t pages_first_run(uint32_t pages)
{
    return pages & ~(pages + (pages & -pages));
}

static inline uint8_t *span_bytes(const struct swap_span *span, uint32_t page)
{
    return span->job->buffer + page * SWAP_PAGE_BYTES;
}

/* Those of `pages` whose state has any of `bits`. */
uint32_t span_select(const struct swap_span *span, uint32_t pages, uint32_t bits);

/* Waits until the pages and a job are free, and takes them. */
void span_claim(struct swap_span *span);
/* Takes the pages, which must be free, with a job that is not among the store's free jobs. */
void span_claim_with(struct swap_span *span, struct swap_job *job);
void span_release(struct swap_span *span);

/* Decrypts `pages` from a buffer that holds the extent. Returns the pages that are authentic. */
uint32_t span_decrypt(const struct swap_span *span, const uint8_t *buffer, uint32_t pages);

/*
 * Reads present pages into the job's buffer and decrypts them, trying other copies if one fails.
 * Returns the pages that were loaded.
 */
uint32_t span_load(struct swap_span *span, uint32_t pages);

/*
 * Writes a run of ciphertext from the job's buffer to `links`. Returns the links that succeeded.
 * The others are marked as having no copy of these pages.
 */
uint32_t span_copy_to(struct swap_span *span, uint32_t run, uint32_t links);

/* Like store_is_withdrawn(), for a caller that holds the lock. It drops the lock meanwhile. */
bool span_is_withdrawn(const struct swap_span *span);
