#include "services/swap/store/journal.h"

#include <errno.h>

#include "services/swap/store/placement.h"

static struct journal_entry *entry_of(const struct swap_span *span)
{
    return &span->store->state->header->journal[span->job - span->store->traffic.jobs];
}

void journal_record(const struct swap_span *span, const struct page_seal seals[EXTENT_PAGES])
{
    struct journal_entry *entry = entry_of(span);

    entry->base = span->base;
    for_each_bit (page, span->pages) {
        entry->seals[page] = seals[page];
        memcpy(entry->ciphertext[page], span_bytes(span, page), SWAP_PAGE_BYTES);
    }
    state_order();
    entry->pages = span->pages;
}

/* Sets `*links` to the links that have the pages. */
static int write_copies(struct swap_span *span, uint32_t *links)
{
    struct store *store = span->store;
    struct chunk *chunk = store_chunk_of(store, span->base);
    uint32_t all = pages_from(0, store->link_count);
    uint64_t waiting_ns = 0;

    for (*links = 0; !*links;) {
        placement_fill(store, chunk);
        if (chunk->holders & store->up)
            *links = span_copy_to(span, span->pages, chunk->holders & store->up);
        else if (!store_await_links(store, all & ~store->up, &waiting_ns))
            return store->up == all ? -ENOSPC : -EIO;
    }
    chunk->needs_repair |= (uint32_t)__builtin_popcount(*links) != store->settings->replicas;
    return 0;
}

/* Leaves the journal entry as it is. */
static int write_and_seal(struct swap_span *span, const struct page_seal seals[EXTENT_PAGES])
{
    struct store *store = span->store;
    uint32_t *states = store->states + span->base, links;
    int error = write_copies(span, &links);

    for_each_bit (page, error ? 0 : span->pages) {
        store_chunk_of(store, span->base)->present += !(states[page] & PAGE_PRESENT);
        store->seals[span->base + page] = seals[page];
        state_order();
        states[page] = PAGE_BUSY | PAGE_PRESENT | links;
    }
    state_order();
    return error;
}

int journal_commit(struct swap_span *span, const struct page_seal seals[EXTENT_PAGES])
{
    int error = write_and_seal(span, seals);

    entry_of(span)->pages = 0;
    return error;
}

static struct swap_span span_of_entry(struct store *store, uint32_t index)
{
    const struct journal_entry *entry = &store->state->header->journal[index];

    return (struct swap_span){store, &store->repair_application, entry->base, entry->pages,
                              .job = &store->traffic.jobs[index]};
}

void journal_claim_unfinished(struct store *store)
{
    for (uint32_t i = 0; i < REQUEST_JOBS; i++) {
        struct swap_span span = span_of_entry(store, i);

        store->is_unfinished[i] = span.pages;
        if (span.pages)
            span_claim_with(&span, span.job);
        else
            store->free_jobs[store->free_job_count++] = span.job;
    }
}

void journal_replay(struct store *store)
{
    for (uint32_t i = 0; i < REQUEST_JOBS; i++) {
        if (!store->is_unfinished[i])
            continue;

        struct swap_span span = span_of_entry(store, i);
        struct journal_entry *entry = entry_of(&span);
        int error;

        memcpy(span.job->buffer, entry->ciphertext, EXTENT_BYTES);
        /* The entry may be the pages' only copy, and no client is left to repeat the write. */
        while ((error = write_and_seal(&span, entry->seals)) == -EIO && !store->is_stopping)
            store_wait(store, clock_now_ns() + STORE_RECHECK_NS);
        entry->pages = 0;
        store->failed_requests += error != 0;
        span_release(&span);
    }
}
