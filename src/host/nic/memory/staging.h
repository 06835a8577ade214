/*
 * The staged path, by which the engine reaches memory that it has not mapped. The engine asks the
 * tenant's library to copy between that memory and a shared bounce buffer (abi/pages.h), and
 * does not wait. dma.h chooses when to use this path, and explains the ordering. A bounce request
 * goes through these steps:
 *
 *   1. staging_allocate() takes blocks of the bounce buffer, and appends the request to a DMA
 *      queue. For a write, the caller then fills the blocks.
 *   2. staging_post() puts the request in the page's ring. Short requests are published in batches.
 *   3. The library executes the requests in order, in a polling thread or in its context thread. It
 *      then advances its count of finished requests and rings a doorbell.
 *   4. staging_reap() wakes each request's job. A write is freed then, and a fetch is freed once
 *      its bytes have been used.
 *
 * The engine keeps its own copy of each request, and trusts nothing that the library writes. A
 * tenant may also stop executing requests, and must not block other tenants by doing so. A timer
 * therefore escalates: it wakes the context thread, then drops the fetches that are held for writes
 * to the stalled tenant, and finally fails other contexts' accesses.
 *
 * A session thread opens and closes the state, and adds the large buffer. Only the engine's thread
 * calls the other functions.
 */
#pragma once

#include "host/nic/port/port.h"
#include "ipc/message.h"

struct memory_space;
struct mr;
struct segment;

/* A range of one tenant's memory that is either all mapped or all unmapped. */
struct span {
    uint8_t *direct; /* The daemon's address of the bytes, or NULL if they are unmapped. */
    uint32_t size;
    /* The members below are valid only if `direct` is NULL. */
    struct memory_space *space;
    struct mr *region;
    uint64_t address; /* In the tenant. */
};

enum dma_error {
    DMA_ERROR_NONE,
    DMA_ERROR_LOCAL,   /* The context that owns the DMA queue failed to access its memory. */
    DMA_ERROR_REMOTE,  /* Another context failed to access its memory. */
    DMA_ERROR_TIMEOUT, /* Another context has closed, or has stopped executing bounce requests. */
};

/*
 * The outstanding bounce requests of one requester or responder, in order. On loopback they may be
 * in the peer's context as well as in the QP's own.
 */
struct dma_queue {
    /* Woken when a request finishes or fails, and when the bounce buffer has room. */
    struct job *job;
    struct memory_space *owner;
    /* The peer's tenant if it is on this host, or NULL. Only compared, and never dereferenced. */
    const struct port_tenant *peer;
    struct turn *turn;
    struct list writes;      /* Writes that have not landed, oldest first. */
    struct list fetches;     /* Fetches whose bytes have not all been used, oldest first. */
    struct list waiter_link; /* In a pool's `waiters`. */
    /* The pool that the queue waits for, or that has woken the queue. */
    const struct bounce_pool *awaited_pool;
    uint32_t waiting_tag; /* The tag of the access that found no room. */
    /* A kernel copy of the current source has failed, so dma_pull() must not be used. */
    bool must_fetch;
    enum dma_error error;
    uint32_t error_tag; /* The tag of the earliest access that failed. */
};

/* The engine's record of a request to the tenant, indexed by the request's first bounce block. */
struct bounce_record {
    struct list link;
    struct dma_queue *dma; /* NULL if no DMA queue waits for the request. */
    struct staging *staging;
    uint64_t address;
    uint32_t size;
    uint32_t mr_handle;
    uint32_t used; /* The bytes of a fetch that have been consumed. */
    uint32_t tag;  /* Identifies the work request that this access belongs to. */
    /*
     * The data's offset in the first block. A long copy is aligned as in the tenant's memory, which
     * lets the kernel copy at full speed.
     */
    uint16_t skew;
    /* For a list of WRITEs, how many it holds. The WRITEs have consecutive tags. */
    uint8_t write_count;
    bool is_done;
    bool is_in_small_buffer;
};

#define POOL_BLOCKS (BOUNCE_BLOCKS / 2)
#define SMALL_POOL_BLOCKS (SMALL_BOUNCE_BLOCKS / 2)

enum {
    POOL_WRITES,
    POOL_FETCHES,
};

/*
 * Writes and fetches each have half of the bounce buffer. Otherwise fetches could fill the buffer,
 * and leave no room to write the fetched bytes.
 */
struct bounce_pool {
    /* A bit for each block. Without the large buffer, all but SMALL_POOL_BLOCKS count as taken. */
    uint64_t taken[POOL_BLOCKS / 64];
    struct list waiters; /* DMA queues that wait for room, in FIFO order. */
};

struct staging {
    struct memory_space *space;
    /* Free-running counts of the requests that have been posted, and seen to finish. */
    uint32_t posted, reaped;
    uint64_t progress_ns; /* While requests are outstanding, when the tenant last made progress. */
    struct timer stall_timer;
    int context_thread_fd;         /* A socket that wakes the tenant's context thread. */
    struct segment *large_segment; /* Only the session's thread uses this member. */
    uint8_t *large_buffer;         /* NULL until the tenant adds the large buffer. */
    bool has_asked_for_large_buffer;
    struct bounce_pool pools[2];
    /* The first block of the request in each slot of the ring. */
    uint16_t block_by_sequence[BOUNCE_BLOCKS];
    struct bounce_record requests[BOUNCE_BLOCKS];
};

/* Adds the socket that wakes the tenant's context thread to `for_tenant`. Returns 0 or a negative
 * errno. */
int staging_open(struct staging *staging, struct memory_space *space,
                 struct descriptors *for_tenant);
void staging_close(struct staging *staging);

/*
 * Maps the large bounce buffer from `fd`, and has the engine use that buffer for later requests.
 * Returns 0 or a negative errno.
 */
int staging_add_large_buffer(struct staging *staging, int fd);

/*
 * Publishes the requests that have been held back to form a batch. Call this before the engine
 * idles, and before writing a CQE that depends on them.
 */
void staging_publish(struct engine *engine);

/* Wakes the tenant's context thread, if it sleeps. */
void staging_wake_context_thread(struct staging *staging);

/* Processes the requests that the tenant has finished. */
void staging_reap(struct staging *staging);

/*
 * For a context that is closing: fails every other context's DMA queue that depends on this
 * context.
 */
void staging_abandon(struct staging *staging);

/* Whether this many calls of staging_post_write() would find room. */
bool staging_has_room(const struct staging *staging, uint32_t writes);

/*
 * Whether the tenant has made no progress for so long that other tenants should stop waiting for
 * it.
 */
bool staging_has_timed_out(const struct staging *staging);

/*
 * Writes an unmapped span of at most one block, outside any DMA queue. The context must have the
 * large buffer, and staging_has_room() must be true. Nothing waits for the write, and only the
 * tenant that is written to learns of a failure.
 */
void staging_post_write(const struct span *to, const uint8_t *data, uint32_t qp_handle);

/*
 * Takes bounce blocks for a span or for its start, from POOL_WRITES or POOL_FETCHES, and appends
 * the request to the queue. Returns NULL if there is no room. If the room is `needed`, the queue's
 * job is then woken when there is room.
 */
struct bounce_record *staging_allocate(struct dma_queue *dma, const struct span *span,
                                       int pool_index, uint32_t tag, bool needed);

/* Asks the tenant to carry out an allocated request. */
void staging_post(struct bounce_record *request, const struct span *span, enum bounce_kind kind,
                  uint32_t qp_handle);

/* The request must be done, or must never have been posted. */
void staging_free(struct bounce_record *request);

/* Returns the request's bytes in the bounce buffer, which the tenant can change at any time. */
uint8_t *staging_bytes(const struct bounce_record *request);

/* Returns the table that precedes the bytes of a request that is a list of WRITEs. */
struct write_list *staging_write_list(const struct bounce_record *request);

void dma_queue_init(struct dma_queue *dma, struct job *job, struct memory_space *owner);

/* Abandons every access, and clears any error. Writes that have been posted may still land. */
void dma_queue_reset(struct dma_queue *dma);
void dma_queue_drop_fetches(struct dma_queue *dma);

/*
 * Returns the tag of the oldest request in a queue's `writes` or `fetches`, which must not be
 * empty.
 */
static inline uint32_t dma_queue_oldest_tag(const struct list *requests)
{
    return list_first(requests, struct bounce_record, link)->tag;
}
