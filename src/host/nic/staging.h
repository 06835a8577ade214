/*
 * How the engine reaches memory that it has not mapped. Where a kernel copy is not possible or not
 * the quicker way, it asks the tenant to copy between that memory and a bounce buffer, and does not
 * wait. Like a NIC's DMA, writes are posted and reads are
 * fetched ahead. Everything here runs on the engine's thread, apart from opening and closing.
 */
#pragma once

#include "abi/pages.h"
#include "abi/queues.h"
#include "host/nic/place.h"
#include "host/nic/timer.h"
#include "ipc/message.h"

struct context;
struct engine;
struct mr;

/* Bytes of one tenant's memory that are all reached in the same way. */
struct span {
    uint8_t *direct; /* NULL if the engine has not mapped them. */
    uint32_t size;
    /* Only if it has not. */
    struct context *context;
    struct mr *region;
    uint64_t address; /* In the tenant. */
};

enum dma_fault {
    DMA_FAULT_NONE,
    DMA_FAULT_LOCAL,   /* The stream's owner could not make a copy. */
    DMA_FAULT_REMOTE,  /* Another context could not. */
    DMA_FAULT_TIMEOUT, /* Another context has closed, or has long made no copy. */
};

/* The ordered memory accesses of one QP's requests, in whichever contexts they fall. */
struct dma_queue {
    struct job *job; /* Woken when a copy is done, when there is room, and on a fault. */
    struct context *owner;
    const struct port_tenant *peer; /* On this host, or NULL. It is only compared. */
    struct turn *turn;
    struct list writes;  /* Not yet done, oldest first. */
    struct list fetches; /* Not yet used up, oldest first. */
    struct list waiter_link;
    const struct bounce_pool *awaited; /* The pool that it waits for, or has been called by. */
    uint32_t waiting_tag;
    bool must_fetch; /* A kernel copy of the current source has failed. */
    enum dma_fault fault;
    uint32_t fault_tag; /* Of the earliest access that failed. */
};

/* A request to the tenant. It is named by its first block of the bounce buffer. */
struct bounce_request {
    struct list link;
    struct dma_queue *dma; /* NULL once the stream has given it up. */
    struct staging *staging;
    uint64_t address;
    uint32_t size;
    uint32_t mr_handle;
    uint32_t used;  /* Of a fetch. */
    uint32_t tag;   /* Which of the stream's requests it serves. */
    uint16_t skew;  /* Into its block: aligned as in the tenant, the kernel copies at full speed. */
    uint8_t listed; /* How many WRITEs it holds, if it is a list. They have consecutive tags. */
    bool is_done;
};

#define POOL_BLOCKS (BOUNCE_BLOCKS / 2)

/* Writes and fetches have a half each, so that fetched bytes can always be written somewhere. */
struct bounce_pool {
    uint64_t taken[POOL_BLOCKS / 64];
    struct list waiters;
};

struct staging {
    struct context *context;
    uint32_t posted, reaped; /* Tickets. */
    uint64_t progress_ns;    /* Since when the tenant has owed a copy and made none. */
    struct timer reminder;
    int copier_fd;
    struct bounce_pool pools[2];
    uint16_t block_by_sequence[BOUNCE_BLOCKS];
    struct bounce_request copies[BOUNCE_BLOCKS];
};

/* Adds the socket that wakes the tenant's copier to `for_tenant`. Returns 0 or a negative errno. */
int staging_open(struct staging *staging, struct context *context, struct descriptors *for_tenant);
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
bool staging_is_silent(const struct staging *staging);

/* Writes a staged span of at most one block. Nobody waits for it, and only its tenant hears of a
 * failure. */
void staging_post_write(const struct span *to, const uint8_t *data, uint32_t qp_handle);

void dma_queue_init(struct dma_queue *dma, struct job *job, struct context *owner);

/* Gives up every access, and forgets any fault. Posted writes may still land. */
void dma_queue_reset(struct dma_queue *dma);
void dma_drop_fetches(struct dma_queue *dma);

/* What a write is part of. */
struct write_label {
    uint32_t tag;
    uint32_t qp_handle; /* In the context written to. */
    bool ends_write;    /* Its last byte is the last of an RDMA WRITE, and must land last. */
    bool is_polled_for; /* The tenant is about to poll for a completion that follows it. */
};

uint32_t dma_post_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                        const struct write_label *label);

/* Writes a span, or its start. Returns the bytes taken; after 0, the job will be woken. */
static inline uint32_t dma_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                                 const struct write_label *label)
{
    if (unlikely(!to->direct))
        return dma_post_write(dma, to, data, label);
    if (unlikely(!list_is_empty(&dma->writes)))
        return 0;
    if (label->ends_write)
        return place_end_of_write(dma->turn, to->direct, data, to->size);
    return place(dma->turn, to->direct, data, to->size);
}

/*
 * Many small WRITEs to one region can be one staged copy. The first call returns NULL if there is
 * no room, and the second false if the list is full. The third posts the list, unless it is empty.
 */
struct bounce_request *dma_open_list(struct dma_queue *dma, const struct span *first, uint32_t tag);
bool dma_add_to_list(struct bounce_request *list, uint64_t address, const uint8_t *data,
                     uint32_t size);
void dma_close_list(struct bounce_request *list, const struct span *first, uint32_t qp_handle);

/* Whether stream_pull() can take an unmapped source, which then needs no fetch. */
bool dma_can_pull(const struct dma_queue *dma, const struct span *from, uint32_t request_size);

/* stream_write(), with a kernel copy of the source in place of `data`. */
uint32_t dma_pull(struct dma_queue *dma, const struct span *to, const struct span *from,
                  const struct write_label *label);

/*
 * Asks for a staged span, or its start, and returns the bytes asked for; a mapped one needs no
 * asking. If there is no room it returns 0 and, unless it has other fetches, the job will be woken.
 */
uint32_t dma_fetch_if_staged(struct dma_queue *dma, const struct span *from, uint32_t tag);

/*
 * Has the tenant apply an atomic to a staged word, as a fetch of what was there. The stream has no
 * other fetch. Returns false if there is no room, and the job will be woken.
 */
bool dma_fetch_atomically(struct dma_queue *dma, const struct span *word, enum copy_kind kind,
                          const struct operands *operands, uint32_t tag);

/* Whether the oldest fetch is for the start of this span. */
bool dma_is_fetching(const struct dma_queue *dma, const struct span *from, uint32_t tag);

/* The oldest fetch's unused bytes, cutting `*size` to fit; or NULL, and the job will be woken. */
const uint8_t *dma_fetched(const struct dma_queue *dma, uint32_t *size);
/* The same for a span that has just been asked for, if there was room. */
const uint8_t *dma_await(struct dma_queue *dma, struct span *from, uint32_t tag);
void dma_use_fetched(struct dma_queue *dma, uint32_t size);

/* The tag of the oldest entry of `stream->writes` or `stream->fetches`, which is not empty. */
static inline uint32_t dma_oldest_tag(const struct list *copies)
{
    return list_first(copies, struct bounce_request, link)->tag;
}
