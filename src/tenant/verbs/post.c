/* Posting: work requests go into the rings, and the engine is told only if it is not looking. */
#include "abi/cross_channel.h"
#include "tenant/verbs/orphan.h"
#include "tenant/verbs/qp.h"
#include "tenant/verbs/soft.h"

static bool is_full(struct work_queue *queue, uint32_t index)
{
    /* Pairs with polling, so that the engine is done with the entry that we reuse. */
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

static int64_t copy_sges(struct ibv_sge *body, const struct ibv_sge *sges, int count)
{
    int64_t size = 0;

    for (int i = 0; i < count; i++) {
        body[i] = sges[i];
        size += sges[i].length;
    }
    return size;
}

/* Fills in all but the stamp. Returns the request's size, or a negative errno. */
static int64_t write_send_wqe(const struct soft_qp *qp, struct send_wqe *wqe,
                              const struct ibv_send_wr *wr)
{
    uint8_t flags = wr->send_flags | qp->forced_flags;
    int64_t size;

    if (unlikely(wr->opcode > IBV_WR_RDMA_READ) && (int)wr->opcode != WR_WAIT &&
        (int)wr->opcode != WR_ENABLE)
        return -EOPNOTSUPP;
    if (unlikely((uint32_t)wr->num_sge > qp->capacity.max_send_sge))
        return -EINVAL;
    /* The flag means nothing on a READ, and programs set it on all that is small. */
    if (wr->opcode == IBV_WR_RDMA_READ)
        flags &= ~IBV_SEND_INLINE;
    if (flags & IBV_SEND_INLINE) {
        size = copy_inline((uint8_t *)(wqe + 1), wr, qp->capacity.max_inline_data);
        wqe->count = size;
    } else {
        size = copy_sges((struct ibv_sge *)(wqe + 1), wr->sg_list, wr->num_sge);
        wqe->count = wr->num_sge;
    }
    wqe->opcode = wr->opcode;
    wqe->flags = flags;
    wqe->wr_id = wr->wr_id;
    wqe->remote_address = wr->wr.rdma.remote_addr;
    wqe->rkey = wr->wr.rdma.rkey;
    wqe->immediate = wr->imm_data;
    return size;
}

static void ring_doorbell(struct soft_qp *qp)
{
    context_ring(qp->context, qp->verbs.handle);
    context_wake_engine(qp->context);
}

static void announce_sends(struct soft_qp *qp)
{
    struct soft_context *context = qp->context;

    /* Pairs with the engine's fence after it stops watching, and before it sleeps. */
    atomic_thread_fence(memory_order_seq_cst);
    if (likely(atomic_load_explicit(&qp->page->watched, memory_order_relaxed)))
        context_wake_engine(context);
    else
        ring_doorbell(qp);
    if (unlikely(context->is_orphan))
        orphan_announce(qp->send.cq);
}

int soft_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct work_queue *queue = &qp->send;
    int64_t size =
        atomic_load_explicit(&qp->page->state, memory_order_relaxed) < IBV_QPS_RTS ? -EINVAL : 0;

    spin_lock(&queue->lock);
    uint32_t first = atomic_load_explicit(&queue->posted, memory_order_relaxed);
    uint32_t index = first;
    for (; wr && size >= 0; wr = wr->next, index++) {
        size = is_full(queue, index) ? -ENOMEM
                                     : write_send_wqe(qp, ring_entry(&queue->ring, index), wr);
        if (unlikely(size < 0))
            break;
        if (index != first)
            ring_publish(&queue->ring, index);
    }
    if (likely(index != first)) {
        atomic_store_explicit(&queue->posted, index, memory_order_relaxed);
        waiting_note_post(qp, index - 1, size);
        /* The first goes last, so that the engine does not chase us through the list. */
        ring_publish(&queue->ring, first);
    }
    spin_unlock(&queue->lock);

    if (likely(index != first))
        announce_sends(qp);
    if (likely(size >= 0))
        return 0;
    *bad_wr = wr;
    return positive_errno((int)size);
}

static int append_receive(struct soft_qp *qp, const struct ibv_recv_wr *wr)
{
    struct work_queue *queue = &qp->receive;
    uint32_t index = atomic_load_explicit(&queue->posted, memory_order_relaxed);
    struct recv_wqe *wqe = ring_entry(&queue->ring, index);

    if (unlikely(is_full(queue, index)))
        return -ENOMEM;
    if (unlikely((uint32_t)wr->num_sge > qp->capacity.max_recv_sge))
        return -EINVAL;
    wqe->count = wr->num_sge;
    wqe->wr_id = wr->wr_id;
    copy_sges((struct ibv_sge *)(wqe + 1), wr->sg_list, wr->num_sge);
    ring_publish(&queue->ring, index);
    atomic_store_explicit(&queue->posted, index + 1, memory_order_relaxed);
    return 0;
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

    /* The engine looks for a receive when it needs one. Only a flush has to be asked for. */
    atomic_thread_fence(memory_order_seq_cst);
    if (unlikely(atomic_load_explicit(state, memory_order_relaxed) == IBV_QPS_ERR))
        ring_doorbell(qp);
    if (unlikely(qp->context->is_orphan))
        orphan_announce(qp->receive.cq);
    if (error)
        *bad_wr = wr;
    return positive_errno(error);
}
