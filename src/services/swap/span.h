/* Pages of one extent that one operation has to itself, with a job. All is under the store's lock.
 */
#pragma once

#include "services/swap/store.h"

/* A set of an extent's pages is a bit for each. */
struct swap_span {
    struct store *store;
    struct application *application;
    uint64_t base; /* The extent's first page. */
    uint32_t pages;
    /* These come with the claim. */
    struct swap_job *job;
    struct page_cipher *cipher;
    struct edge_pages *edges;
    /* Where each page is decrypted to. A page with no place is only authenticated. */
    uint8_t *plaintexts[EXTENT_PAGES];
};

static inline uint32_t pages_from(uint32_t first, uint32_t count)
{
    return ((1U << count) - 1) << first;
}

/* The first pages of the set that lie side by side. */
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

/* Waits until the pages and a job are free. */
void span_claim(struct swap_span *span);
void span_release(struct swap_span *span);

/* Without the lock. Decrypts from a buffer for the extent, and returns the authentic `pages`. */
uint32_t span_decrypt(const struct swap_span *span, const uint8_t *buffer, uint32_t pages);

/*
 * Reads present pages from any good copy into the job's buffer, and decrypts them. Returns those
 * that it could.
 */
uint32_t span_load(struct swap_span *span, uint32_t pages);

/* Writes a run of ciphertext from the buffer. Returns the links that have it; others have none. */
uint32_t span_copy_to(struct swap_span *span, uint32_t run, uint32_t links);
