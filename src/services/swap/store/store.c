#include "services/swap/store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "services/swap/store/journal.h"
#include "services/swap/store/placement.h"

static size_t table_bytes(const struct store *store)
{
    return REQUEST_JOBS * sizeof(*store->edges) + store->chunk_count * sizeof(struct chunk);
}

/* The tables are populated at once, because swapping out must not need memory. */
static int make_tables(struct store *store, struct reason *reason)
{
    void *tables =
        mmap(NULL, table_bytes(store), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    store->chunks = tables == MAP_FAILED ? NULL : tables;
    if (!store->chunks || madvise(tables, table_bytes(store), MADV_POPULATE_WRITE))
        return reason_set(reason, -ENOMEM, "no room for %zu MiB of tables: %s",
                          table_bytes(store) >> 20, strerror(errno));
    store->edges = (struct edge_pages *)(store->chunks + store->chunk_count);
    return 0;
}

/* Rebuilds a chunk's record from the state, and drops what a dead process's requests left. */
static void recover_chunk(struct store *store, uint32_t index)
{
    struct chunk *chunk = &store->chunks[index];
    uint32_t *states = store->states + (size_t)index * store->chunk_pages, present = 0;

    for (uint32_t i = 0; i < store->chunk_pages; i++) {
        states[i] = states[i] & PAGE_PRESENT ? states[i] & ~PAGE_BUSY : 0;
        present += !!states[i];
    }
    chunk->present = present;
    chunk->holders = store->state->holders[index];
    for_each_bit (link, chunk->holders)
        store->links[link].granted_bytes += store_chunk_bytes(store);
}

static int open_links(struct store *store, struct reason *reason)
{
    int error = store->settings->is_dram ? traffic_use_device(store, NULL, reason) : 0;

    for (uint32_t i = 0; !error && i < store->link_count; i++) {
        store->links[i].backend = store->settings->is_dram ? &dram_backend : &remote_backend;
        error = store->links[i].backend->open(&store->links[i], reason);
    }
    pthread_mutex_lock(&store->lock);
    if (!error && !store->traffic.buffers.bytes)
        error = reason_set(reason, -ENODEV, "cannot use the server %.80s: %.290s",
                           store->links->name, store->links->problem.text);
    pthread_mutex_unlock(&store->lock);
    return error;
}

int store_open(struct store *store, const struct export_settings *settings,
               struct swap_state *state, struct reason *reason)
{
    store->settings = settings;
    store->state = state;
    store->is_resumed = state->header->starts;
    store->seals = state->seals;
    store->states = state->pages;
    store->chunk_pages = state->header->shape.chunk_pages;
    store->chunk_count = state->header->shape.chunk_count;
    store->link_count = settings->is_dram ? 1 : settings->server_count;
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->changed, NULL);
    traffic_init(&store->traffic, settings);
    scheduler_add(&store->traffic.scheduler, &store->repair_application);
    for (uint32_t i = 0; i < store->link_count; i++)
        store->links[i] =
            (struct swap_link){store, .index = i, .down_since_ns = clock_now_ns(), .wake_fd = -1};

    int error = make_tables(store, reason);
    if (error)
        return error;
    if (!(store->ciphers = page_ciphers_create(&state->header->key, REQUEST_JOBS, reason)))
        return -ENOMEM;
    for (uint32_t i = 0; store->is_resumed && i < store->chunk_count; i++)
        recover_chunk(store, i);
    journal_claim_unfinished(store);
    if ((error = open_links(store, reason)) || (error = traffic_start_pollers(store, reason)))
        return error;
    state->header->starts++;
    return placement_start_repair(store, reason);
}

void store_close(struct store *store)
{
    pthread_mutex_lock(&store->lock);
    store->is_stopping = true;
    store_wake_waiters(store);
    pthread_mutex_unlock(&store->lock);
    if (store->has_repair_thread)
        pthread_join(store->repair_thread, NULL);
    for (uint32_t i = 0; i < store->link_count && store->links[i].backend; i++)
        store->links[i].backend->close(&store->links[i]);
    traffic_destroy(&store->traffic);
    page_ciphers_destroy(store->ciphers);
    if (store->chunks)
        munmap(store->chunks, table_bytes(store));
}

void store_wait(struct store *store, uint64_t end_ns)
{
    struct timespec end = clock_timespec(end_ns);

    if (end_ns == NEVER)
        pthread_cond_wait(&store->changed, &store->lock);
    else
        pthread_cond_clockwait(&store->changed, &store->lock, CLOCK_MONOTONIC, &end);
}

static void mark_all_for_repair(struct store *store)
{
    for (uint32_t i = 0; i < store->chunk_count; i++) {
        store->chunks[i].needs_repair = store->chunks[i].holders;
        store->chunks[i].next_repair_ns = 0;
    }
    store_wake_waiters(store);
}

void store_mark_link_down(struct swap_link *link)
{
    struct store *store = link->store;

    if (!(store->up >> link->index & 1))
        return;
    store->up &= ~(1U << link->index);
    link->down_since_ns = clock_now_ns();
    link->disconnections++;
    eventfd_write(link->wake_fd, 1);
    mark_all_for_repair(store);
}

void store_forget_chunk(struct swap_link *link, uint32_t index)
{
    struct store *store = link->store;
    uint32_t *states = store->states + (size_t)index * store->chunk_pages, bit = 1U << link->index;

    pthread_mutex_lock(&store->lock);
    if (store->chunks[index].holders & bit) {
        store->chunks[index].holders &= ~bit;
        link->granted_bytes -= store_chunk_bytes(store);
        for (uint32_t i = 0; i < store->chunk_pages; i++)
            states[i] &= ~bit;
    }
    state_order();
    store->state->holders[index] &= ~bit;
    pthread_mutex_unlock(&store->lock);
}

void store_mark_link_up(struct swap_link *link)
{
    struct store *store = link->store;

    pthread_mutex_lock(&store->lock);
    link->full_until_ns = 0;
    *link->problem.text = '\0';
    link->has_wrong_secret = false;
    store->up |= 1U << link->index;
    mark_all_for_repair(store);
    pthread_mutex_unlock(&store->lock);
}

bool store_await_links(struct store *store, uint32_t links, uint64_t *since_ns)
{
    uint64_t now_ns = clock_now_ns(), down_ns = 0;

    *since_ns = *since_ns ? *since_ns : now_ns;
    for_each_bit (link, links)
        down_ns = max_u64(down_ns, store->links[link].down_since_ns);

    uint64_t end_ns = min_u64(*since_ns, down_ns) + store->settings->patience_ns;
    if (!links || now_ns >= end_ns || store->is_stopping)
        return false;
    store_wait(store, min_u64(end_ns, now_ns + STORE_RECHECK_NS));
    return true;
}

struct page_counts store_count_pages(struct store *store)
{
    struct page_counts counts = {0};

    for (uint32_t i = 0; i < store->chunk_count; i++) {
        const uint32_t *states = store->states + (size_t)i * store->chunk_pages;

        pthread_mutex_lock(&store->lock);
        counts.present += store->chunks[i].present;
        for (uint32_t j = 0; store->chunks[i].present && j < store->chunk_pages; j++) {
            uint32_t reachable = __builtin_popcount(states[j] & store->up);

            if ((states[j] & (PAGE_PRESENT | PAGE_BUSY)) != PAGE_PRESENT)
                continue;
            counts.lost += !(states[j] & PAGE_COPIES);
            counts.unreachable += states[j] & PAGE_COPIES && !reachable;
            counts.degraded += reachable && reachable < store->settings->replicas;
        }
        pthread_mutex_unlock(&store->lock);
    }
    return counts;
}
