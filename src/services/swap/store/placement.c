#include "services/swap/store/placement.h"

#include <errno.h>

#include "base/os/thread.h"
#include "services/swap/store/journal.h"

#define FULL_BACKOFF_NS \
    (200 * MILLISECOND) /* How long to avoid a server that has refused a chunk. */
#define REPAIR_INTERVAL_NS (100 * MILLISECOND)
#define REPAIR_DELAY_NS \
    SECOND /* Copies on a server that is down for longer are rebuilt elsewhere. */

static uint32_t count_of(uint32_t set)
{
    return __builtin_popcount(set);
}

static uint64_t room_of(const struct swap_link *link)
{
    return link->quota_bytes - min_u64(link->quota_bytes, link->granted_bytes);
}

static struct swap_link *find_roomiest(struct store *store, uint32_t links)
{
    uint64_t now_ns = clock_now_ns();
    struct swap_link *best = NULL;

    for_each_bit (index, links) {
        struct swap_link *link = &store->links[index];

        if (now_ns >= link->full_until_ns && (!best || room_of(link) > room_of(best)))
            best = link;
    }
    return best;
}

/*
 * Asks the link to grant or to free the chunk. Drops the lock during the call. The state lists the
 * link from before a grant until after a free, so that a kill cannot leak the chunk.
 */
static int grant_or_free(struct swap_link *link, struct chunk *chunk, bool is_grant)
{
    struct store *store = link->store;
    struct grant grant = chunk->grants[link->index];
    uint32_t index = chunk - store->chunks;

    link->users++;
    store->state->holders[index] |= 1U << link->index;
    pthread_mutex_unlock(&store->lock);

    int error =
        is_grant ? link->backend->grant(link, index, &grant) : link->backend->free(link, index);
    pthread_mutex_lock(&store->lock);
    link->users--;
    if (error == (is_grant ? -ENOSPC : 0))
        store->state->holders[index] &= ~(1U << link->index);
    link->full_until_ns = error == -ENOSPC ? clock_now_ns() + FULL_BACKOFF_NS : 0;
    chunk->grants[link->index] = grant;
    return error;
}

static void end_placing(struct store *store, struct chunk *chunk)
{
    chunk->is_placing = false;
    store_wake_waiters(store);
}

void placement_fill(struct store *store, struct chunk *chunk)
{
    uint32_t asked = 0;

    while (count_of(chunk->holders & store->up) < store->settings->replicas) {
        if (chunk->is_placing) {
            store_wait(store, NEVER);
            continue;
        }

        struct swap_link *link = find_roomiest(store, store->up & ~chunk->holders & ~asked);
        if (!link)
            return;
        asked |= 1U << link->index;
        chunk->is_placing = true;
        if (grant_or_free(link, chunk, true) == 0) {
            chunk->holders |= 1U << link->index;
            chunk->needs_repair |= chunk->present;
            link->granted_bytes += store_chunk_bytes(store);
        }
        end_placing(store, chunk);
    }
}

static uint32_t *states_of(const struct store *store, const struct chunk *chunk)
{
    return store->states + (size_t)(chunk - store->chunks) * store->chunk_pages;
}

static bool is_needed(const struct store *store, const struct chunk *chunk, uint32_t link)
{
    const uint32_t *states = states_of(store, chunk);

    for (uint32_t i = 0; i < store->chunk_pages; i++) {
        if (states[i] & link && count_of(states[i] & store->up & ~link) < store->settings->replicas)
            return true;
    }
    return false;
}

static void clear_copies(const struct store *store, const struct chunk *chunk, uint32_t link)
{
    uint32_t *states = states_of(store, chunk);

    for (uint32_t i = 0; i < store->chunk_pages; i++)
        states[i] &= ~link;
}

/*
 * Frees the chunk on one link, unless a page still needs that copy. Removing the link from
 * `holders` first stops new writes, and clearing the pages' bits stops new reads.
 */
static void release_grant(struct store *store, struct chunk *chunk, struct swap_link *link)
{
    uint32_t bit = 1U << link->index;

    if (chunk->is_placing || !(store->up & bit))
        return;
    chunk->is_placing = true;
    chunk->holders &= ~bit;
    link->users++;
    while (chunk->grants[link->index].users)
        store_wait(store, NEVER);

    bool is_spare = !is_needed(store, chunk, bit);
    if (is_spare)
        clear_copies(store, chunk, bit);
    if (is_spare && grant_or_free(link, chunk, false) == 0)
        link->granted_bytes -= store_chunk_bytes(store);
    else
        chunk->holders |= bit;
    link->users--;
    end_placing(store, chunk);
}

/* Chooses the holders to keep: up to `replicas` reachable holders, those with the most pages. */
static uint32_t choose_kept(const struct store *store, const struct chunk *chunk)
{
    const uint32_t *states = states_of(store, chunk);
    uint32_t kept = chunk->holders & store->up, pages[MAX_SERVERS] = {0};

    if (count_of(kept) <= store->settings->replicas)
        return kept;
    for (uint32_t i = 0; i < store->chunk_pages; i++) {
        for_each_bit (link, states[i] & kept)
            pages[link]++;
    }
    while (count_of(kept) > store->settings->replicas) {
        uint32_t least = __builtin_ctz(kept);

        for_each_bit (link, kept)
            least = pages[link] < pages[least] ? link : least;
        kept &= ~(1U << least);
    }
    return kept;
}

/* The pages that one of `links` lacks, and that have a reachable copy. */
static uint32_t find_lacking(const struct swap_span *span, uint32_t links)
{
    uint32_t lacking = 0;

    for_each_bit (link, links)
        lacking |= ~span_select(span, span->pages, 1U << link);
    return span_select(span, span->pages & lacking, span->store->up);
}

/*
 * Copies an extent's missing pages to the `kept` links. The ciphertext is authenticated, and copied
 * unchanged. Returns whether those links then lack nothing.
 */
static bool rebuild_extent(struct store *store, uint64_t base, uint32_t kept)
{
    struct swap_span span = {store, &store->repair_application, base,
                             .pages = pages_from(0, EXTENT_PAGES)};
    const struct chunk *chunk = store_chunk_of(store, base);

    if (!(span.pages = find_lacking(&span, kept)))
        return true;
    span_claim(&span);

    uint32_t loaded = span_load(&span, find_lacking(&span, kept));
    for_each_bit (link, kept) {
        uint32_t lacking = loaded & ~span_select(&span, loaded, 1U << link);

        while (lacking && chunk->holders & store->up & 1U << link) {
            span_copy_to(&span, pages_first_run(lacking), 1U << link);
            lacking &= ~pages_first_run(lacking);
        }
    }

    bool is_whole = !find_lacking(&span, kept);
    span_release(&span);
    return is_whole;
}

/* Returns whether the chunk needs no further repair. */
static bool repair_chunk(struct store *store, struct chunk *chunk)
{
    uint64_t base = (uint64_t)(chunk - store->chunks) * store->chunk_pages;
    bool is_whole = true;

    if (!chunk->present) {
        for_each_bit (link, chunk->holders) {
            if (!chunk->present && !chunk->claims)
                release_grant(store, chunk, &store->links[link]);
        }
        return !chunk->holders;
    }
    if (chunk->holders & store->up)
        placement_fill(store, chunk);
    if (count_of(chunk->holders & store->up) < 2)
        return count_of(chunk->holders) == 1 && store->settings->replicas == 1;

    uint32_t kept = choose_kept(store, chunk);
    for (uint32_t i = 0; i < store->chunk_pages && !store->is_stopping; i += EXTENT_PAGES)
        is_whole &= rebuild_extent(store, base + i, kept);
    for_each_bit (link, is_whole ? chunk->holders & ~kept : 0)
        release_grant(store, chunk, &store->links[link]);
    return is_whole && (chunk->holders & store->up) == kept &&
           count_of(kept) == store->settings->replicas;
}

static bool is_due(const struct store *store, const struct chunk *chunk, uint64_t now_ns)
{
    if (!chunk->needs_repair || now_ns < chunk->next_repair_ns)
        return false;
    for_each_bit (link, chunk->holders & ~store->up) {
        if (now_ns < store->links[link].down_since_ns + REPAIR_DELAY_NS)
            return false;
    }
    return true;
}

static void *run_repair(void *argument)
{
    struct store *store = argument;

    pthread_mutex_lock(&store->lock);
    journal_replay(store);
    pthread_mutex_unlock(&store->lock);
    while (!store->is_stopping) {
        clock_sleep(REPAIR_INTERVAL_NS);
        for (uint32_t i = 0; i < store->chunk_count && !store->is_stopping; i++) {
            struct chunk *chunk = &store->chunks[i];

            pthread_mutex_lock(&store->lock);
            if (chunk->needs_repair && is_due(store, chunk, clock_now_ns())) {
                chunk->needs_repair = false;
                if (!repair_chunk(store, chunk)) {
                    chunk->needs_repair = true;
                    chunk->next_repair_ns = clock_now_ns() + REPAIR_DELAY_NS;
                }
            }
            pthread_mutex_unlock(&store->lock);
        }
    }
    return NULL;
}

int placement_start_repair(struct store *store, struct reason *reason)
{
    store->has_repair_thread =
        thread_start_quiet(&store->repair_thread, "swap-mender", run_repair, store) == 0;
    return store->has_repair_thread ? 0 : reason_set(reason, -EAGAIN, "cannot start a thread");
}
