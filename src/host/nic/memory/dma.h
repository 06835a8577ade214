/*
 * Reads and writes tenants' memory for one QP, in order, as a NIC's DMA engine does. For each span
 * these functions choose the quickest path that is allowed:
 *
 *   - Mapped memory is copied directly.
 *   - Unmapped memory is copied by a system call, if kernel copies are allowed (kernel_copy.h).
 *   - Otherwise the tenant copies the memory to or from a bounce buffer (staging.h).
 *
 * The first two paths are synchronous. The staged path is asynchronous, so that the engine never
 * waits for a tenant: a write is posted and lands later, and a read is fetched ahead and used
 * later. A function that cannot make progress says so, and the queue's job is woken when it can.
 *
 * Verbs promises an order, which these rules keep:
 *
 *   - A tenant executes its bounce requests in the order in which they were posted.
 *   - While a DMA queue has staged writes outstanding, it makes no direct or kernel write, so a
 *     later write cannot overtake them.
 *   - The last byte of an RDMA WRITE lands last on every path.
 *   - A request is not completed or acknowledged until its staged writes have landed. The requester
 *     and the wire's responder check the tag of the oldest outstanding write.
 *   - A receive is the exception, which saves a round trip. Its CQE is written at once and carries
 *     the count of bounce requests posted. The library executes those before it returns the CQE.
 *
 * A tag is a number by which the caller identifies the request that an access belongs to. Tags must
 * increase, modulo 2^32. Only the engine's thread calls these functions.
 */
#pragma once

#include "abi/queues.h"
#include "host/nic/memory/place.h"
#include "host/nic/memory/staging.h"

/* Describes the request that a write belongs to. */
struct dma_write_info {
    uint32_t tag;
    uint32_t qp_handle; /* The QP in the context that is written to. */
    bool ends_write;    /* The span ends an RDMA WRITE, so its last byte must land last. */
    bool is_polled_for; /* The tenant is about to poll for a completion that follows it. */
};

/* The part of dma_write() for unmapped memory. */
uint32_t dma_post_write(struct dma_queue *dma, const struct span *to, const uint8_t *data,
                        const struct dma_write_info *info);

/*
 * Writes a span, or the start of the span. Returns the bytes written or posted. If the result is 0,
 * the job will be woken.
 */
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
 * These batch many small WRITEs to one region into one bounce request. dma_open_list() returns NULL
 * if the bounce buffer has no room. dma_add_to_list() returns false if the list is full.
 * dma_close_list() posts the list, or frees it if it is empty.
 */
struct bounce_record *dma_open_list(struct dma_queue *dma, const struct span *first, uint32_t tag);
bool dma_add_to_list(struct bounce_record *list, uint64_t address, const uint8_t *data,
                     uint32_t size);
void dma_close_list(struct bounce_record *list, const struct span *first, uint32_t qp_handle);

/* Whether dma_pull() can be used on an unmapped source, which then needs no fetch. */
bool dma_can_pull(const struct dma_queue *dma, const struct span *from, uint32_t request_size);

/*
 * As dma_write(), but reads the unmapped source `from` by a kernel copy. That saves passing the
 * bytes through the source's bounce buffer.
 */
uint32_t dma_pull(struct dma_queue *dma, const struct span *to, const struct span *from,
                  const struct dma_write_info *info);

/*
 * Starts fetching an unmapped span, or the start of the span, and returns the bytes covered. For a
 * mapped span it returns the whole size and does nothing. Returns 0 if no fetch can start yet. If
 * the queue has no other fetch, the job will then be woken when the bounce buffer has room.
 */
uint32_t dma_fetch_if_staged(struct dma_queue *dma, const struct span *from, uint32_t tag);

/*
 * Has the tenant apply an atomic to an unmapped word. The word's original value comes back as a
 * fetch, and the queue must have no other fetch. Returns false if there is no room, and the job
 * will be woken.
 */
bool dma_fetch_atomically(struct dma_queue *dma, const struct span *word, enum bounce_kind kind,
                          const struct operands *operands, uint32_t tag);

/* Whether the oldest fetch is for the start of this span. */
bool dma_is_fetching(const struct dma_queue *dma, const struct span *from, uint32_t tag);

/*
 * Returns the unused bytes of the oldest fetch, and reduces `*size` to fit. Returns NULL if the
 * fetch has not finished or has failed, and the job will be woken.
 */
const uint8_t *dma_fetched(const struct dma_queue *dma, uint32_t *size);

/* As dma_fetched(), for a span whose fetch has just been requested and may not have started. */
const uint8_t *dma_await(struct dma_queue *dma, struct span *from, uint32_t tag);

/* Consumes bytes of the oldest fetch, and frees the fetch when all are consumed. */
void dma_use_fetched(struct dma_queue *dma, uint32_t size);
