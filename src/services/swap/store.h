/*
 * The page store: what is known of each page, and where its copies are. It knows nothing of NBD.
 * One lock covers all of it, and is never held over a wait or a cipher.
 *
 * A page is never wrong because of three rules. One operation at a time has it. A copy counts only
 * while its link's bit is set, which a write clears first and sets only on success. And a write is
 * never given up while its connection could still deliver it.
 *
 * The jobs' buffers, which are all that a link can send, never hold plaintext. A copy is believed
 * only if it decrypts under the seal of the page's latest write.
 */
#pragma once

#include "services/swap/page_cipher.h"
#include "services/swap/traffic.h"

/* A page's state: a bit for each link that has a good copy, and these. */
#define PAGE_COPIES ((1U << MOST_SERVERS) - 1)
#define PAGE_PRESENT (1U << MOST_SERVERS) /* Otherwise it is zeros. */
#define PAGE_BUSY (PAGE_PRESENT << 1)

// NOLINTBEGIN(bugprone-macro-parentheses): `bit` is declared.
#define for_each_bit(bit, mask)                                                                 \
    for (uint32_t bit##_rest = (mask), bit; bit##_rest && (bit = __builtin_ctz(bit##_rest), 1); \
         bit##_rest &= bit##_rest - 1)
// NOLINTEND(bugprone-macro-parentheses)

struct chunk {
    uint32_t holders;         /* The links that have granted it. */
    _Atomic uint32_t present; /* Pages. */
    uint32_t claims;
    bool is_placing; /* A grant or a free is under way. */
    bool is_ragged;  /* It may have too few copies, or too many. */
    uint64_t mend_ns;
    struct grant grants[MOST_SERVERS];
};

/* An extent that was read ahead. */
struct readahead {
    uint64_t extent;
    uint32_t pages; /* A bit for each that has not been written or used since. */
    uint32_t readers;
};

/* For the plaintext of a request's first and last pages, if the request covers them in part. */
struct edge_pages {
    uint8_t first[SWAP_PAGE_BYTES], last[SWAP_PAGE_BYTES];
};

struct store {
    const struct export_settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool is_stopping;

    uint32_t chunk_pages, chunk_count;
    struct chunk *chunks;
    struct page_seal *seals; /* Of each present page. Whoever has the page may read its seal. */
    uint32_t *states;
    uint64_t bad_copies, failed_requests;
    struct page_ciphers *ciphers; /* One for each request job. */
    struct edge_pages *edges;     /* The same. */

    struct swap_link links[MOST_SERVERS];
    uint32_t link_count;
    _Atomic uint32_t up; /* A bit for each link. */

    struct traffic traffic;
    struct swap_job *spare_jobs[REQUEST_JOBS];
    uint32_t spare_count;
    struct readahead readaheads[PREFETCH_JOBS];

    struct application mending;
    pthread_t mender;
    bool has_mender;
};

/* The size of the chunks, for a store of about this size. */
uint64_t store_choose_chunk_bytes(uint64_t size_bytes);

/* On zeroed memory. Returns 0 or a negative errno; call store_close() either way. */
int store_open(struct store *store, const struct export_settings *settings, uint64_t chunk_bytes,
               uint32_t chunk_count, struct reason *reason);
void store_close(struct store *store);

/* From any thread, for any bytes. Each returns 0, -EIO or -ENOSPC. They are in pages.c. */
int store_read(struct store *store, struct application *application, void *bytes, uint64_t offset,
               uint64_t size);
int store_write(struct store *store, struct application *application, const void *bytes,
                uint64_t offset, uint64_t size);
/* Makes them zeros. A chunk with no page left goes back to its servers. */
int store_discard(struct store *store, struct application *application, uint64_t offset,
                  uint64_t size);

struct chunk_counts {
    uint64_t present, degraded, unreachable, lost; /* Pages. */
};

/* Without the lock. */
struct chunk_counts store_take_census(struct store *store);

/* The rest is for its parts, under the lock unless it says otherwise. */

static inline uint64_t store_chunk_bytes(const struct store *store)
{
    return store->chunk_pages * SWAP_PAGE_BYTES;
}

static inline struct chunk *store_chunk_of(const struct store *store, uint64_t page)
{
    return &store->chunks[page / store->chunk_pages];
}

/* Until anything has changed, or until `end_ns`. */
void store_wait(struct store *store, uint64_t end_ns);

static inline void store_tell_waiters(struct store *store)
{
    pthread_cond_broadcast(&store->changed);
}

/* Nothing more is posted on it, and its keeper is told. Saying so twice is harmless. */
void store_break_link(struct swap_link *link);

/* Without the lock. It has no users, and may have lost all that it had. */
void store_raise_link(struct swap_link *link, bool has_forgotten);

/*
 * Waits a little for one of these links, which are down, to come back. Returns false once they, or
 * the request, have waited as long as the settings allow. `*since_ns` starts at zero.
 */
bool store_await_links(struct store *store, uint32_t links, uint64_t *since_ns);
