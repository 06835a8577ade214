#include "services/swap/store/store.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "services/swap/store/placement.h"

#define TARGET_CHUNKS 1024

uint64_t store_choose_chunk_bytes(uint64_t size_bytes)
{
    return min_u64(round_up_power_of_two(size_bytes / TARGET_CHUNKS / MIN_CHUNK_BYTES) *
                       MIN_CHUNK_BYTES,
                   MAX_CHUNK_BYTES);
}

static size_t table_bytes(const struct store *store)
{
    size_t page_bytes = sizeof(*store->seals) + sizeof(*store->states);

    return REQUEST_JOBS * sizeof(*store->edges) +
           store->chunk_count * (sizeof(struct chunk) + store->chunk_pages * page_bytes);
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
    store->seals = (struct page_seal *)(store->edges + REQUEST_JOBS);
    store->states = (uint32_t *)(store->seals + (size_t)store->chunk_count * store->chunk_pages);
    return 0;
}

int store_open(struct store *store, const struct export_settings *settings, uint64_t chunk_bytes,
               uint32_t chunk_count, struct reason *reason)
{
    store->settings = settings;
    store->chunk_pages = chunk_bytes / SWAP_PAGE_BYTES;
    store->chunk_count = chunk_count;
    store->link_count = settings->is_dram ? 1 : settings->server_count;
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->changed, NULL);
    traffic_init(&store->traffic, settings);
    scheduler_add(&store->traffic.scheduler, &store->repair_application);
    while (store->free_job_count < REQUEST_JOBS) {
        store->free_jobs[store->free_job_count] = &store->traffic.jobs[store->free_job_count];
        store->free_job_count++;
    }

    int error = make_tables(store, reason);
    if (!error && !(store->ciphers = page_ciphers_create(REQUEST_JOBS, reason)))
        error = -ENOMEM;
    if (!error && settings->is_dram)
        error = traffic_use_device(store, NULL, reason);
    for (uint32_t i = 0; !error && i < store->link_count; i++) {
        store->links[i] = (struct swap_link){
            store, settings->is_dram ? &dram_backend : &remote_backend, i, .wake_fd = -1};
        error = store->links[i].backend->open(&store->links[i], reason);
    }
    if (error || (error = traffic_start_pollers(store, reason)))
        return error;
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

static void forget_chunk(struct swap_link *link, uint32_t index)
{
    struct store *store = link->store;
    uint32_t *states = store->states + (size_t)index * store->chunk_pages, bit = 1U << link->index;

    if (!(store->chunks[index].holders & bit))
        return;
    store->chunks[index].holders &= ~bit;
    link->granted_bytes -= store_chunk_bytes(store);
    for (uint32_t i = 0; i < store->chunk_pages; i++)
        states[i] &= ~bit;
}

void store_mark_link_up(struct swap_link *link, bool lost_chunks)
{
    struct store *store = link->store;

    for (uint32_t i = 0; lost_chunks && i < store->chunk_count; i++) {
        pthread_mutex_lock(&store->lock);
        forget_chunk(link, i);
        pthread_mutex_unlock(&store->lock);
    }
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
    store_wait(store, end_ns);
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
