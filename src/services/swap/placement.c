#include "services/swap/placement.h"

#include <errno.h>

#include "base/thread.h"
#include "services/swap/span.h"

#define FULL_NS (200 * MILLISECOND) /* How long to avoid a server that has refused a chunk. */
#define ROUND_NS (100 * MILLISECOND)
#define ABSENCE_NS SECOND /* Copies on a server that is down for longer are rebuilt elsewhere. */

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

/* Asks the link to grant or to free the chunk. Drops the lock during the call. */
static int order(struct swap_link *link, struct chunk *chunk, bool is_grant)
{
    struct store *store = link->store;
    struct grant grant = chunk->grants[link->index];
    uint32_t index = chunk - store->chunks;

    link->users++;
    pthread_mutex_unlock(&store->lock);

    int error = is_grant ? link->backend->grant(link, index, &grant)
                         : link->backend->free(link, index, &grant);
    pthread_mutex_lock(&store->lock);
    link->users--;
    link->full_until_ns = error == -ENOSPC ? clock_now_ns() + FULL_NS : 0;
    chunk->grants[link->index] = grant;
    return error;
}

static void end_placing(struct store *store, struct chunk *chunk)
{
    chunk->is_placing = false;
    store_tell_waiters(store);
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
        if (order(link, chunk, true) == 0) {
            chunk->holders |= 1U << link->index;
            chunk->is_ragged |= chunk->present;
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

static void strike_link(const struct store *store, const struct chunk *chunk, uint32_t link)
{
    uint32_t *states = states_of(store, chunk);

    for (uint32_t i = 0; i < store->chunk_pages; i++)
        states[i] &= ~link;
}

/*
 * Frees the chunk on one link, unless a page still needs that copy. Removing the link from
 * `holders` first stops new writes, and clearing the pages' bits stops new reads.
 */
static void give_back(struct store *store, struct chunk *chunk, struct swap_link *link)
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
        strike_link(store, chunk, bit);
    if (is_spare && order(link, chunk, false) == 0)
        link->granted_bytes -= store_chunk_bytes(store);
    else
        chunk->holders |= bit;
    link->users--;
    end_placing(store, chunk);
}

/* Chooses the holders to keep: up to `replicas` reachable holders, those with the most pages. */
static uint32_t choose_keepers(const struct store *store, const struct chunk *chunk)
{
    const uint32_t *states = states_of(store, chunk);
    uint32_t keepers = chunk->holders & store->up, pages[MOST_SERVERS] = {0};

    if (count_of(keepers) <= store->settings->replicas)
        return keepers;
    for (uint32_t i = 0; i < store->chunk_pages; i++) {
        for_each_bit (link, states[i] & keepers)
            pages[link]++;
    }
    while (count_of(keepers) > store->settings->replicas) {
        uint32_t least = __builtin_ctz(keepers);

        for_each_bit (link, keepers)
            least = pages[link] < pages[least] ? link : least;
        keepers &= ~(1U << least);
    }
    return keepers;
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
static bool rebuild_extent(struct store *store, uint64_t base, uint32_t keepers)
{
    struct swap_span span = {store, &store->mending, base, .pages = pages_from(0, EXTENT_PAGES)};
    const struct chunk *chunk = store_chunk_of(store, base);

    if (!(span.pages = find_lacking(&span, keepers)))
        return true;
    span_claim(&span);

    uint32_t loaded = span_load(&span, find_lacking(&span, keepers));
    for_each_bit (link, keepers) {
        uint32_t lacking = loaded & ~span_select(&span, loaded, 1U << link);

        while (lacking && chunk->holders & store->up & 1U << link) {
            span_copy_to(&span, pages_first_run(lacking), 1U << link);
            lacking &= ~pages_first_run(lacking);
        }
    }

    bool is_whole = !find_lacking(&span, keepers);
    span_release(&span);
    return is_whole;
}

/* Returns whether the chunk needs no further repair. */
static bool mend(struct store *store, struct chunk *chunk)
{
    uint64_t base = (uint64_t)(chunk - store->chunks) * store->chunk_pages;
    bool is_whole = true;

    if (!chunk->present) {
        for_each_bit (link, chunk->holders) {
            if (!chunk->present && !chunk->claims)
                give_back(store, chunk, &store->links[link]);
        }
        return !chunk->holders;
    }
    if (chunk->holders & store->up)
        placement_fill(store, chunk);
    if (count_of(chunk->holders & store->up) < 2)
        return count_of(chunk->holders) == 1 && store->settings->replicas == 1;

    uint32_t keepers = choose_keepers(store, chunk);
    for (uint32_t i = 0; i < store->chunk_pages && !store->is_stopping; i += EXTENT_PAGES)
        is_whole &= rebuild_extent(store, base + i, keepers);
    for_each_bit (link, is_whole ? chunk->holders & ~keepers : 0)
        give_back(store, chunk, &store->links[link]);
    return is_whole && (chunk->holders & store->up) == keepers &&
           count_of(keepers) == store->settings->replicas;
}

static bool is_due(const struct store *store, const struct chunk *chunk, uint64_t now_ns)
{
    if (!chunk->is_ragged || now_ns < chunk->mend_ns)
        return false;
    for_each_bit (link, chunk->holders & ~store->up) {
        if (now_ns < store->links[link].down_since_ns + ABSENCE_NS)
            return false;
    }
    return true;
}

static void *run_mender(void *argument)
{
    struct store *store = argument;

    while (!store->is_stopping) {
        clock_sleep(ROUND_NS);
        for (uint32_t i = 0; i < store->chunk_count && !store->is_stopping; i++) {
            struct chunk *chunk = &store->chunks[i];

            pthread_mutex_lock(&store->lock);
            if (chunk->is_ragged && is_due(store, chunk, clock_now_ns())) {
                chunk->is_ragged = false;
                if (!mend(store, chunk)) {
                    chunk->is_ragged = true;
                    chunk->mend_ns = clock_now_ns() + ABSENCE_NS;
                }
            }
            pthread_mutex_unlock(&store->lock);
        }
    }
    return NULL;
}

int placement_start_mender(struct store *store, struct reason *reason)
{
    store->has_mender = thread_start_quiet(&store->mender, "swap-mender", run_mender, store) == 0;
    return store->has_mender ? 0 : reason_set(reason, -EAGAIN, "cannot start a thread");
}
