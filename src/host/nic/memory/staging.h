/*
 * How the engine reaches memory that it has not mapped. Where a kernel copy is not possible or not
 * the quicker way, it asks the tenant to copy between that memory and a bounce buffer, and does not
 * wait. Like a NIC's DMA, writes are posted and reads are
 * fetched ahead. Everything here runs on the engine's thread, apart from opening and closing.
 */
#pragma once

#include "host/nic/port/port.h"
#include "ipc/message.h"

struct memory_space;
struct mr;

/* Bytes of one tenant's memory that are all reached in the same way. */
struct span {
    uint8_t *direct; /* NULL if the engine has not mapped them. */
    uint32_t size;
    /* Only if it has not. */
    struct memory_space *space;
    struct mr *region;
    uint64_t address; /* In the tenant. */
};

enum dma_error {
    DMA_ERROR_NONE,
    DMA_ERROR_LOCAL,   /* The stream's owner could not make a copy. */
    DMA_ERROR_REMOTE,  /* Another context could not. */
    DMA_ERROR_TIMEOUT, /* Another context has closed, or has long made no copy. */
};

/* The ordered memory accesses of one QP's requests, in whichever contexts they fall. */
struct dma_queue {
    struct job *job; /* Woken when a copy is done, when there is room, and on a fault. */
    struct memory_space *owner;
    const struct port_tenant *peer; /* On this host, or NULL. It is only compared. */
    struct turn *turn;
    struct list writes;  /* Not yet done, oldest first. */
    struct list fetches; /* Not yet used up, oldest first. */
    struct list waiter_link;
    const struct bounce_pool *awaited_pool; /* The pool that it waits for, or has been called by. */
    uint32_t waiting_tag;
    bool must_fetch; /* A kernel copy of the current source has failed. */
    enum dma_error error;
    uint32_t error_tag; /* Of the earliest access that failed. */
};

/* A request to the tenant. It is named by its first block of the bounce buffer. */
struct bounce_request {
    struct list link;
    struct dma_queue *dma; /* NULL once the stream has given it up. */
    struct staging *staging;
    uint64_t address;
    uint32_t size;
    uint32_t mr_handle;
    uint32_t used; /* Of a fetch. */
    uint32_t tag;  /* Which of the stream's requests it serves. */
    uint16_t skew; /* Into its block: aligned as in the tenant, the kernel copies at full speed. */
    uint8_t
        write_count; /* How many WRITEs it holds, if it is a list. They have consecutive tags. */
    bool is_done;
};

#define POOL_BLOCKS (BOUNCE_BLOCKS / 2)

enum {
    POOL_WRITES,
    POOL_FETCHES,
};

/* Writes and fetches have a half each, so that fetched bytes can always be written somewhere. */
struct bounce_pool {
    uint64_t taken[POOL_BLOCKS / 64];
    struct list waiters;
};

struct staging {
    struct memory_space *space;
    uint32_t posted, reaped; /* Tickets. */
    uint64_t progress_ns;    /* Since when the tenant has owed a copy and made none. */
    struct timer stall_timer;
    int copier_fd;
    struct bounce_pool pools[2];
    uint16_t block_by_sequence[BOUNCE_BLOCKS];
    struct bounce_request requests[BOUNCE_BLOCKS];
};

/* Adds the socket that wakes the tenant's copier to `for_tenant`. Returns 0 or a negative errno. */
int staging_open(struct staging *staging, struct memory_space *space,
                 struct descriptors *for_tenant);
void staging_close(struct staging *staging);

/* Tells a tenant of the copies that have been kept back for a batch. Call before the engine rests.
 */
void staging_publish(struct engine *engine);

/* Wakes the tenant's copier thread, if it sleeps. */
void staging_wake_copier(struct staging *staging);

/* Takes note of the copies that the tenant has made. */
void staging_reap(struct staging *staging);

/* The context is closing: faults every stream that still depends on it. */
void staging_abandon(struct staging *staging);

/* Whether so many calls of staging_post_write() would find room. */
bool staging_has_room(const struct staging *staging, uint32_t writes);

/* Whether the tenant has owed a copy for so long that others should no longer wait for it. */
bool staging_has_timed_out(const struct staging *staging);

/* Writes a staged span of at most one block. Nobody waits for it, and only its tenant hears of a
 * failure. */
void staging_post_write(const struct span *to, const uint8_t *data, uint32_t qp_handle);

/*
 * Takes bounce blocks for a span or for its start, from POOL_WRITES or POOL_FETCHES, and appends
 * the request to the queue. Returns NULL if there is no room. If the room is `needed`, the queue's
 * job is then woken when there is room.
 */
struct bounce_request *staging_allocate(struct dma_queue *dma, const struct span *span,
                                        int pool_index, uint32_t tag, bool needed);

/* Asks the tenant to carry out an allocated request. */
void staging_post(struct bounce_request *request, const struct span *span, enum copy_kind kind,
                  uint32_t qp_handle);

/* The request must be done, or must never have been posted. */
void staging_free(struct bounce_request *request);

/* Returns the request's bytes in the bounce buffer, which the tenant can change at any time. */
uint8_t *staging_bytes(const struct bounce_request *request);

/* Returns the table that precedes the bytes of a request that is a list of WRITEs. */
struct write_list *staging_write_list(const struct bounce_request *request);

void dma_queue_init(struct dma_queue *dma, struct job *job, struct memory_space *owner);

/* Gives up every access, and forgets any fault. Posted writes may still land. */
void dma_queue_reset(struct dma_queue *dma);
void dma_queue_drop_fetches(struct dma_queue *dma);

/* The tag of the oldest entry of `stream->writes` or `stream->fetches`, which is not empty. */
static inline uint32_t dma_queue_oldest_tag(const struct list *requests)
{
    return list_first(requests, struct bounce_request, link)->tag;
}
