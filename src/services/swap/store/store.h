/*
 * The page store: an array of pages whose encrypted copies are on memory servers. It knows nothing
 * of NBD. A chunk is the unit that servers grant. An extent, EXTENT_PAGES aligned pages, is the
 * most that one job moves.
 *
 * A request enters in pages.c, claims its pages (span.h), gets its chunk granted (placement.h), and
 * is scheduled and posted (traffic.h) on one or more links (link.h).
 *
 * A read never returns a wrong page, because of these rules:
 * - Only one operation at a time has claimed a page.
 * - A copy is valid only while its link's bit is set in the page's state. A write clears the bit
 *   first, and sets it only on success.
 * - A write is never abandoned while its connection could still deliver it.
 * - A copy is accepted only if it decrypts under the seal of the page's latest write.
 *
 * The pages outlast the process: their seals and states are in the export's state (state.h), and a
 * successor finishes the writes that a kill interrupted (journal.h).
 *
 * The jobs' buffers, which are all that a link can send, never hold plaintext.
 *
 * Requests run in their callers' threads, beside the polling threads, the repair thread and a
 * monitor thread per server. `lock` protects the whole store, and is never held while waiting or
 * running a cipher. Threads that wait for pages, jobs or links all use the one condition `changed`.
 */
#pragma once

#include "services/swap/store/page_cipher.h"
#include "services/swap/store/traffic.h"

/* A page's state has a bit for each link that holds a valid copy, and two flags. */
#define PAGE_COPIES ((1U << MAX_SERVERS) - 1)
#define PAGE_PRESENT (1U << MAX_SERVERS) /* If clear, the page reads as zeros. */
#define PAGE_BUSY (PAGE_PRESENT << 1)    /* A span has claimed the page. */

/* How often a thread that waits for a link checks what no wake-up tells it. */
#define STORE_RECHECK_NS (100 * MILLISECOND)

// NOLINTBEGIN(bugprone-macro-parentheses): `bit` is declared.
#define for_each_bit(bit, mask)                                                                 \
    for (uint32_t bit##_rest = (mask), bit; bit##_rest && (bit = __builtin_ctz(bit##_rest), 1); \
         bit##_rest &= bit##_rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

struct chunk {
    uint32_t holders;         /* A bit for each link that has granted the chunk. */
    _Atomic uint32_t present; /* The number of present pages. */
    uint32_t claims;          /* The number of spans in the chunk. */
    bool is_placing;          /* A grant or a free is under way. */
    bool needs_repair;        /* The chunk may have too few copies, or too many. */
    uint64_t next_repair_ns;  /* After a failed repair, the time of the next attempt. */
    struct grant grants[MAX_SERVERS];
};

/* An extent that was read ahead. */
struct readahead {
    uint64_t extent;
    uint32_t pages; /* A bit for each prefetched page that has not been written or read since. */
    uint32_t readers;
};

/* For the plaintext of a request's first and last pages, if the request covers them in part. */
struct edge_pages {
    uint8_t first[SWAP_PAGE_BYTES], last[SWAP_PAGE_BYTES];
};

/* What the store asks of its front end. Either may be NULL. They are called without the lock. */
struct store_hooks {
    /*
     * Whether the calling thread's request may have been sent again. A write or a discard must then
     * not run. The store asks once it has claimed the pages, so a later copy of the request runs
     * after it. A read then stops waiting for a server.
     */
    bool (*is_withdrawn)(void);
    /* The RDMA device has failed for good, and only a new process can open the device again. */
    void (*lose_device)(void);
};

struct store {
    const struct export_settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool is_stopping;
    struct store_hooks hooks;
    struct swap_state *state;
    bool is_resumed; /* Another process has served from the state before. */

    uint32_t chunk_pages, chunk_count;
    struct chunk *chunks;
    /* For each page, in the state. A span's owner may read its seals without the lock. */
    struct page_seal *seals;
    uint32_t *states;
    uint64_t bad_copies, failed_requests;
    struct page_ciphers *ciphers; /* One for each request job. */
    struct edge_pages *edges;     /* Also one for each request job. */

    struct swap_link links[MAX_SERVERS];
    uint32_t link_count;
    _Atomic uint32_t up; /* A bit for each link that is connected. */

    struct traffic traffic;
    struct swap_job *free_jobs[REQUEST_JOBS];
    uint32_t free_job_count;
    bool is_unfinished[REQUEST_JOBS]; /* The job starts with a dead process's write. */
    struct readahead readaheads[PREFETCH_JOBS];

    struct application repair_application; /* The application that repair traffic is charged to. */
    pthread_t repair_thread;
    atomic_bool has_repair_thread; /* Set last, once the store is open. */
};

/*
 * `store` must be zeroed apart from its hooks. It takes up the pages that `state` has, and no other
 * store may be using the state. Returns 0 or a negative errno.
 */
int store_open(struct store *store, const struct export_settings *settings,
               struct swap_state *state, struct reason *reason);

/*
 * Frees the chunks on the servers, after which the state is useless. If store_open() has failed,
 * the chunks remain.
 */
void store_close(struct store *store);

/*
 * Any thread may call these, for any range of bytes in the store. Each returns 0, -EIO, -ENOSPC
 * or -ECANCELED. They are defined in pages.c.
 */
int store_read(struct store *store, struct application *application, void *bytes, uint64_t offset,
               uint64_t size);
int store_write(struct store *store, struct application *application, const void *bytes,
                uint64_t offset, uint64_t size);
/* Makes the bytes read as zeros. A chunk with no present page left is freed on its servers. */
int store_discard(struct store *store, struct application *application, uint64_t offset,
                  uint64_t size);

/*
 * Present pages; and of those, the pages with too few reachable copies, with copies only on servers
 * that are down, and with no copy.
 */
struct page_counts {
    uint64_t present, degraded, unreachable, lost;
};

/* The caller must not hold the lock. */
struct page_counts store_count_pages(struct store *store);

/*
 * The rest is for this folder's modules. The caller holds the lock, unless a comment says
 * otherwise.
 */

static inline uint64_t store_chunk_bytes(const struct store *store)
{
    return store->chunk_pages * SWAP_PAGE_BYTES;
}

static inline struct chunk *store_chunk_of(const struct store *store, uint64_t page)
{
    return &store->chunks[page / store->chunk_pages];
}

/* The caller has claimed its pages, and does not hold the lock. */
static inline bool store_is_withdrawn(const struct store *store)
{
    return store->hooks.is_withdrawn && store->hooks.is_withdrawn();
}

/* Drops the lock and waits for store_wake_waiters(), or until `end_ns`. */
void store_wait(struct store *store, uint64_t end_ns);

static inline void store_wake_waiters(struct store *store)
{
    pthread_cond_broadcast(&store->changed);
}

/* Stops posting on the link, and wakes its monitor thread. Idempotent. */
void store_mark_link_down(struct swap_link *link);

/* Marks a link that has no users as up. The caller must not hold the lock. */
void store_mark_link_up(struct swap_link *link);

/* Notes that a link that is down no longer has the chunk. The caller must not hold the lock. */
void store_forget_chunk(struct swap_link *link, uint32_t index);

/*
 * Waits for a change while `links` are down. Returns false, without waiting, once the links have
 * been down or the request has waited for the settings' patience. `*since_ns` starts at zero.
 */
bool store_await_links(struct store *store, uint32_t links, uint64_t *since_ns);
