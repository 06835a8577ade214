#include "tenant/fv0/queues/post.h"

#include "abi/transport.h"
#include "base/clock.h"
#include "base/copy.h"
#include "tenant/common/errors.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"
#include "tenant/memory/proc.h"

static bool is_full(struct work_queue *queue, uint32_t index)
{
    /* Pairs with the store in poll.c, so that the engine has finished with a reused entry. */
    return index - atomic_load_explicit(&queue->completed, memory_order_acquire) >= queue->depth;
}

/* Returns the bytes copied, or -EINVAL if there are more than `room`. */
static int64_t copy_inline(uint8_t *body, const struct ibv_send_wr *wr, uint32_t room)
{
    uint32_t size = 0;

    for (int i = 0; i < wr->num_sge; i++) {
        const struct ibv_sge *sge = &wr->sg_list[i];

        if (sge->length > room - size)
            return -EINVAL;
        if (sge->length)
            memcpy(body + size, (const void *)sge->addr, sge->length);
        size += sge->length;
    }
    return size;
}

static void copy_sges(struct ibv_sge *body, const struct ibv_sge *sges, int count)
{
    for (int i = 0; i < count; i++)
        body[i] = sges[i];
}

/*
 * Returns where the CPU can read an SGE's bytes. If it returns NULL, the SGE is left for the engine
 * to check and read.
 */
static inline const uint8_t *find_sge_bytes(struct soft_qp *qp, const struct ibv_sge *sge)
{
    struct readable_mr *region = &qp->source;

    if (unlikely(region->key != sge->lkey ||
                 region->generation !=
                     atomic_load_explicit(&ranges_generation, memory_order_relaxed)))
        *region = mr_find_readable(qp->verbs.pd, sge->lkey);

    uint64_t offset = sge->addr - region->iova;
    return region->size && range_fits(offset, sge->length, region->size)
               ? (const uint8_t *)(region->address + offset)
               : NULL;
}

/*
 * Whether an earlier READ, atomic or WAIT is still outstanding. A later request's buffer may be
 * filled by the time that it completes, so the buffer must not be copied yet.
 */
static inline bool has_inbound(struct soft_qp *qp)
{
    if (unlikely(qp->has_inbound))
        qp->has_inbound = counter_before(
            atomic_load_explicit(&qp->send.completed, memory_order_acquire), qp->inbound_end);
    return qp->has_inbound;
}

static void note_inbound(struct soft_qp *qp, uint32_t index)
{
    qp->has_inbound = true;
    qp->inbound_end = index + 1;
}

/*
 * Copies a small payload at post time. A NIC reads such a payload within a microsecond of the
 * doorbell, and some programs reuse the buffer that soon. The copy also saves the engine an access
 * to the sender's memory. Returns the flags that say where the copy is, or zero if none was made.
 */
static inline uint8_t copy_small_payload(struct soft_qp *qp, uint32_t index,
                                         const struct ibv_send_wr *wr, uint32_t size)
{
    bool fits = size <= qp->capacity.max_inline_data;
    uint8_t *to = fits ? (uint8_t *)ring_entry(&qp->send.ring, index) + sizeof(struct send_wqe)
                       : ring_entry(&qp->slots, index);

    for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
        const uint8_t *from = find_sge_bytes(qp, sge);

        if (likely(from && !qp->source.needs_kernel))
            copy_bytes(to, from, sge->length);
        else if (!from || !proc_read_memory(to, (uintptr_t)from, sge->length))
            return 0;
        to += sge->length;
    }
    return fits ? IBV_SEND_INLINE : IBV_SEND_INLINE | SEND_IN_SLOT;
}

static inline int64_t sum_sges(const struct ibv_sge *sges, int count)
{
    int64_t size = 0;

    for (int i = 0; i < count; i++)
        size += sges[i].length;
    return size;
}

/*
 * The write_* functions fill in a WQE except for its stamp. They return the request's size or a
 * negative errno.
 */

static inline int64_t write_plain(struct soft_qp *qp, uint32_t index, const struct ibv_send_wr *wr)
{
    struct send_wqe *wqe = ring_entry(&qp->send.ring, index);
    uint8_t flags = (wr->send_flags & ~SEND_IN_SLOT) | qp->forced_flags;
    int64_t size;

    if (unlikely((uint32_t)wr->num_sge > qp->capacity.max_send_sge))
        return -EINVAL;
    /* IBV_SEND_INLINE has no meaning on a READ, but programs set it on every small request. */
    if (wr->opcode == IBV_WR_RDMA_READ) {
        flags &= ~IBV_SEND_INLINE;
        note_inbound(qp, index);
    }
    if (flags & IBV_SEND_INLINE) {
        size = copy_inline((uint8_t *)(wqe + 1), wr, qp->capacity.max_inline_data);
    } else {
        size = sum_sges(wr->sg_list, wr->num_sge);
        if (size && size <= SMALL_PAYLOAD_BYTES && !has_inbound(qp))
            flags |= copy_small_payload(qp, index, wr, size);
        if (!(flags & IBV_SEND_INLINE))
            copy_sges((struct ibv_sge *)(wqe + 1), wr->sg_list, wr->num_sge);
    }
    wqe->count = flags & IBV_SEND_INLINE ? size : wr->num_sge;
    wqe->opcode = wr->opcode;
    wqe->flags = flags;
    wqe->wr_id = wr->wr_id;
    wqe->remote_address = wr->wr.rdma.remote_addr;
    wqe->rkey = wr->wr.rdma.rkey;
    wqe->immediate = wr->imm_data;
    return size;
}

static int64_t write_datagram(struct soft_qp *qp, uint32_t index, const struct ibv_send_wr *wr)
{
    struct send_wqe *wqe = ring_entry(&qp->send.ring, index);

    if (!wr->wr.ud.ah || wr->wr.ud.ah->context != qp->verbs.context)
        return -EINVAL;

    int64_t size = write_plain(qp, index, wr);
    wqe->remote_address = wr->wr.ud.remote_qpn;
    wqe->rkey = wr->wr.ud.remote_qkey;
    *send_wqe_trailer(&qp->send.ring, wqe, struct route) = soft_ah_of(wr->wr.ud.ah)->route;
    /* A UD WQE has several lines, of which the engine polls only the first. */
    for (uint32_t at = CACHE_LINE; at < qp->send.ring.stride; at += CACHE_LINE)
        __builtin_prefetch((uint8_t *)ring_entry(&qp->send.ring, index + 2) + at, 1);
    return size;
}

/* For a request that sends no bytes of its own. */
static void write_header(const struct soft_qp *qp, struct send_wqe *wqe,
                         const struct ibv_send_wr *wr)
{
    wqe->opcode = wr->opcode;
    wqe->flags = (wr->send_flags | qp->forced_flags) & ~(IBV_SEND_INLINE | SEND_IN_SLOT);
    wqe->count = 0;
    wqe->wr_id = wr->wr_id;
    wqe->immediate = wr->invalidate_rkey;
}

static int64_t write_atomic(const struct soft_qp *qp, struct send_wqe *wqe,
                            const struct ibv_send_wr *wr)
{
    if (wr->num_sge != 1)
        return -EINVAL;
    write_header(qp, wqe, wr);
    wqe->count = 1;
    wqe->remote_address = wr->wr.atomic.remote_addr;
    wqe->rkey = wr->wr.atomic.rkey;
    *send_wqe_trailer(&qp->send.ring, wqe, struct operands) =
        (struct operands){.compare_add = wr->wr.atomic.compare_add, .swap = wr->wr.atomic.swap};
    copy_sges((struct ibv_sge *)(wqe + 1), wr->sg_list, 1);
    return wr->sg_list->length;
}

static int64_t write_bind(const struct soft_qp *qp, struct send_wqe *wqe,
                          const struct ibv_send_wr *wr)
{
    const struct ibv_mw_bind_info *range = &wr->bind_mw.bind_info;

    if (!wr->bind_mw.mw || (range->length && !range->mr))
        return -EINVAL;
    write_header(qp, wqe, wr);
    wqe->remote_address = range->addr;
    wqe->rkey = (wr->bind_mw.mw->rkey & ~KEY_TAG_MASK) | (wr->bind_mw.rkey & KEY_TAG_MASK);
    wqe->immediate = range->length ? range->mr->lkey : 0;
    *send_wqe_trailer(&qp->send.ring, wqe, struct binding) =
        (struct binding){.size = range->length, .access = range->mw_access_flags};
    return 0;
}

/* The value must be inline, because the request carries it as an atomic carries its operands. */
static int64_t write_atomic_write(struct soft_qp *qp, uint32_t index, const struct ibv_send_wr *wr)
{
    return (wr->send_flags & IBV_SEND_INLINE) && write_plain(qp, index, wr) == sizeof(uint64_t)
               ? (int64_t)sizeof(uint64_t)
               : -EINVAL;
}

static int64_t write_flush(const struct soft_qp *qp, struct send_wqe *wqe,
                           const struct ibv_send_wr *wr)
{
    struct flush_scope *scope = send_wqe_trailer(&qp->send.ring, wqe, struct flush_scope);

    write_header(qp, wqe, wr);
    wqe->remote_address = wr->wr.atomic.remote_addr;
    wqe->rkey = wr->wr.atomic.rkey;
    memcpy(scope, POST_FLUSH_SCOPE(wr), sizeof(*scope));
    return flush_scope_is_valid(scope) ? 0 : -EINVAL;
}

__attribute__((noinline)) static int64_t write_other(struct soft_qp *qp, uint32_t index,
                                                     const struct ibv_send_wr *wr)
{
    struct send_wqe *wqe = ring_entry(&qp->send.ring, index);

    if (opcodes_include(ATOMIC_OPCODES, wr->opcode) ||
        ((int)wr->opcode == WR_WAIT && wr->wr.rdma.rkey != WAIT_FOR_NOTHING))
        note_inbound(qp, index);
    if ((int)wr->opcode == WR_WAIT || (int)wr->opcode == WR_ENABLE)
        return write_plain(qp, index, wr);
    if (!opcodes_include(device_opcodes(qp->verbs.qp_type), wr->opcode))
        return -EINVAL;
    if (qp->verbs.qp_type == IBV_QPT_UD)
        return write_datagram(qp, index, wr);
    if (qp->verbs.qp_type == IBV_QPT_XRC_SEND)
        send_wqe_trailer(&qp->send.ring, wqe, struct xrc_trailer)->srq_number =
            wr->qp_type.xrc.remote_srqn;
    if (opcodes_include(TRANSFER_OPCODES, wr->opcode))
        return write_plain(qp, index, wr);
    if (wr->opcode == IBV_WR_ATOMIC_WRITE)
        return write_atomic_write(qp, index, wr);
    if ((int)wr->opcode == WR_FLUSH)
        return write_flush(qp, wqe, wr);
    if (opcodes_include(ATOMIC_OPCODES, wr->opcode))
        return write_atomic(qp, wqe, wr);
    if (wr->opcode == IBV_WR_BIND_MW)
        return write_bind(qp, wqe, wr);
    write_header(qp, wqe, wr);
    return 0;
}

static inline int64_t write_send_wqe(struct soft_qp *qp, uint32_t index,
                                     const struct ibv_send_wr *wr)
{
    return likely(opcodes_include(qp->plain_opcodes, wr->opcode)) ? write_plain(qp, index, wr)
                                                                  : write_other(qp, index, wr);
}

static void ring_doorbell(struct soft_qp *qp)
{
    context_ring_doorbell(qp->context, qp->handle);
    context_wake_engine(qp->context);
}

static void notify_engine(struct soft_qp *qp)
{
    struct soft_context *context = qp->context;

    /*
     * Pairs with the engine's fences after it clears `watched` and before it sleeps: either the
     * engine sees the WQE, or this thread sees that it must ring or wake.
     */
    atomic_thread_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&qp->page->is_polled, memory_order_relaxed)))
        context_wake_engine(context);
    else
        ring_doorbell(qp);
}

__attribute__((noinline)) static void time_request(struct soft_qp *qp, uint32_t index)
{
    const struct send_wqe *wqe = ring_entry(&qp->send.ring, index);

    if (wqe->flags & IBV_SEND_SIGNALED)
        stopwatch_start(&qp->stopwatch, index, clock_now_ns());
}

/*
 * Prefetches the list's WQEs for writing. The engine has read each since it was last written, so
 * each is a cache miss, and prefetching overlaps more of those misses than stores would.
 */
static void prefetch_entries(struct work_queue *queue, uint32_t index, const struct ibv_send_wr *wr)
{
    for (; wr && !is_full(queue, index); wr = wr->next, index++)
        __builtin_prefetch(ring_entry(&queue->ring, index), 1);
}

/* With `is_batch`, a failure withdraws the requests that came before it in the list. */
static inline int post_list(struct soft_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
                            bool is_batch)
{
    struct work_queue *queue = &qp->send;
    int64_t size =
        atomic_load_explicit(&qp->page->state, memory_order_relaxed) < IBV_QPS_RTS ? -EINVAL : 0;

    spin_lock(&queue->lock);
    uint32_t first = atomic_load_explicit(&queue->posted, memory_order_relaxed);
    uint32_t index = first;
    if (wr)
        prefetch_entries(queue, first + 1, wr->next);
    for (; wr && size >= 0; wr = wr->next, index++) {
        size = is_full(queue, index) ? -ENOMEM : write_send_wqe(qp, index, wr);
        if (unlikely(size < 0))
            break;
        if (index != first)
            ring_publish(&queue->ring, index);
    }
    /* The engine reads in order and `first` is unpublished, so it has seen none of these WQEs. */
    for (; is_batch && size < 0 && index != first; index--)
        *ring_stamp(&queue->ring, index - 1) = index - 1;
    if (likely(index != first)) {
        atomic_store_explicit(&queue->posted, index, memory_order_relaxed);
        waiting_note_post(qp, index - 1, size);
        if (stopwatch_is_due(&qp->stopwatch))
            time_request(qp, index - 1);
        /*
         * Publish the first WQE last, so that the engine does not contend for lines being written.
         */
        ring_publish(&queue->ring, first);
    }
    spin_unlock(&queue->lock);

    if (likely(index != first))
        notify_engine(qp);
    if (likely(size >= 0))
        return 0;
    *bad_wr = wr;
    return positive_errno((int)size);
}

__attribute__((flatten)) int soft_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr,
                                            struct ibv_send_wr **bad_wr)
{
    return post_list(soft_qp_of(verbs), wr, bad_wr, false);
}

__attribute__((flatten)) int soft_post_batch(struct ibv_qp *verbs, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *refused;

    return post_list(soft_qp_of(verbs), wr, &refused, true);
}

static int write_receive(const struct ring *ring, uint32_t index, const struct ibv_recv_wr *wr,
                         uint32_t max_sges)
{
    struct recv_wqe *wqe = ring_entry(ring, index);

    if (unlikely((uint32_t)wr->num_sge > max_sges))
        return -EINVAL;
    wqe->count = wr->num_sge;
    wqe->wr_id = wr->wr_id;
    copy_sges((struct ibv_sge *)(wqe + 1), wr->sg_list, wr->num_sge);
    ring_publish(ring, index);
    return 0;
}

static int append_receive(struct soft_qp *qp, const struct ibv_recv_wr *wr)
{
    struct work_queue *queue = &qp->receive;
    uint32_t index = atomic_load_explicit(&queue->posted, memory_order_relaxed);

    if (unlikely(is_full(queue, index)))
        return qp->verbs.srq || !qp->verbs.recv_cq ? -EINVAL : -ENOMEM;

    int error = write_receive(&queue->ring, index, wr, qp->capacity.max_recv_sge);
    if (likely(!error))
        atomic_store_explicit(&queue->posted, index + 1, memory_order_relaxed);
    return error;
}

int soft_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    _Atomic uint32_t *state = &qp->page->state;
    int error = atomic_load_explicit(state, memory_order_relaxed) == IBV_QPS_RESET ? -EINVAL : 0;

    spin_lock(&qp->receive.lock);
    while (wr && !error && !(error = append_receive(qp, wr)))
        wr = wr->next;
    spin_unlock(&qp->receive.lock);

    /*
     * The engine reads the receive ring when a message arrives, so a doorbell is needed only to
     * have a QP in the error state flush. The fence orders the WQE before the load of the state.
     */
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(state, memory_order_relaxed) == IBV_QPS_ERR))
        ring_doorbell(qp);
    if (error)
        *bad_wr = wr;
    return positive_errno(error);
}

static int append_shared_receive(struct soft_srq *srq, const struct ibv_recv_wr *wr)
{
    /*
     * Pairs with the engine's srq_note_taken(). The engine writes that cache line, so it is read
     * only when the ring looks full.
     */
    if (srq->posted - srq->taken >= srq->depth)
        srq->taken = atomic_load_explicit(&srq->memory.page->taken, memory_order_acquire);
    if (unlikely(srq->posted - srq->taken >= srq->depth))
        return -ENOMEM;

    int error = write_receive(&srq->memory.ring, srq->posted, wr, srq->max_sges);
    srq->posted += !error;
    return error;
}

int soft_post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
    struct soft_srq *srq = soft_srq_of(verbs);
    int error = 0;

    spin_lock(&srq->lock);
    while (wr && !(error = append_shared_receive(srq, wr)))
        wr = wr->next;
    spin_unlock(&srq->lock);
    if (error)
        *bad_wr = wr;
    return positive_errno(error);
}
