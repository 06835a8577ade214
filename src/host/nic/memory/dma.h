/*
 * Reads and writes a tenant's memory for one QP, in order, as a NIC's DMA engine does. For each
 * span these functions choose the quickest path that is allowed: a direct copy of mapped memory, a
 * kernel copy, or a staged copy that the tenant makes. Writes are posted and reads are fetched
 * ahead, so the engine never waits for the tenant.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "abi/queues.h"
#include "host/nic/memory/place.h"
#include "host/nic/memory/staging.h"

/* What a write is part of. */
struct dma_write_info {
    uint32_t tag;
    uint32_t qp_handle; /* In the context written to. */
    bool ends_write;    /* Its last byte is the last of an RDMA WRITE, and must land last. */
    bool is_polled_for; /* The tenant is about to poll for a completion that follows it. */
};

uint32_t dma_post_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                        const struct dma_write_info *info);

/* Writes a span, or its start. Returns the bytes taken; after 0, the job will be woken. */
static inline uint32_t dma_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                                 const struct dma_write_info *info)
{
    if (unlikely(!to->direct))
        return dma_post_write(dma, to, data, info);
    if (unlikely(!list_is_empty(&dma->writes)))
        return 0;
    if (info->ends_write)
        return place_end_of_write(dma->turn, to->direct, data, to->size);
    return place_bytes(dma->turn, to->direct, data, to->size);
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
                  const struct dma_write_info *info);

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
