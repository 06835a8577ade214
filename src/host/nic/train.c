#include "host/nic/train.h"

/* The tenant wrote these entries on another core, and each is a miss unless asked for early. */
#define PREFETCH_DISTANCE 8

static_assert(TRAIN_LARGEST_BYTES <= SMALLEST_PIECE_BYTES, "a wagon is always placed whole");

/* What the requests of a train have in common. */
struct train {
    uint8_t opcode;
    bool is_read;
    uint32_t inline_limit;
    struct qp_memory memory;
    struct opening remote, local;
};

/* A request that has passed the checks. */
struct wagon {
    struct send_wqe wqe;
    uint8_t *remote, *local;
    uint32_t size;
};

/* An opening that the last request did not use, or that has lapsed, is left shut. */
static struct opening opening_for(const struct reach *reach, uint32_t key, uint32_t access)
{
    return reach_has_opening(reach, key, access) ? reach->opening : (struct opening){0};
}

static struct train open_train(const struct qp *qp, const struct qp *peer)
{
    const struct send_work *work = &qp->requester.work;
    const struct reach *local = &qp->requester.reach;
    bool is_read = operation_is_read(work->operation);

    return (struct train){
        .opcode = work->wqe.opcode,
        .is_read = is_read,
        .inline_limit = qp->attributes.cap.max_inline_data,
        .memory = qp->memory,
        .remote =
            opening_for(&peer->responder.reach, work->wqe.rkey, work->operation->remote_access),
        .local = opening_for(local, local->opening.key, is_read ? IBV_ACCESS_LOCAL_WRITE : 0),
    };
}

/* Every entry has room for one SGE, whatever the QP's capacity. */
static bool couple(const struct train *train, struct send_wqe *shared, uint32_t index,
                   struct wagon *wagon)
{
    struct ibv_sge sge;

    copy_once(&wagon->wqe, shared, sizeof(wagon->wqe));
    if (wagon->wqe.opcode != train->opcode || wagon->wqe.rkey != train->remote.key)
        return false;
    if (wagon->wqe.flags & IBV_SEND_INLINE) {
        wagon->size = wagon->wqe.count;
        wagon->local = train->is_read ? NULL
                                      : send_work_payload(&wagon->wqe, &train->memory, index,
                                                          train->inline_limit);
    } else {
        copy_once(&sge, shared + 1, sizeof(sge));
        if (wagon->wqe.count != 1 || sge.lkey != train->local.key)
            return false;
        wagon->size = sge.length;
        wagon->local = opening_find(&train->local, sge.addr, sge.length);
    }
    if (wagon->size - 1 >= TRAIN_LARGEST_BYTES)
        return false;
    wagon->remote = opening_find(&train->remote, wagon->wqe.remote_address, wagon->size);
    return wagon->local && wagon->remote;
}

/* Returns false if the CQ has overrun. */
static bool complete(struct qp *qp, const struct wagon *wagon, uint32_t index)
{
    struct cqe completion = {
        .wr_id = wagon->wqe.wr_id,
        .wqe_index = index,
        .size = wagon->size,
        .opcode = qp->requester.work.operation->completion,
    };

    qp_complete(qp, qp->send_cq, &completion, false);
    return qp->state == IBV_QPS_RTS;
}

static uint64_t work_allowed(const struct turn *turn)
{
    return max_u64(min_u64(turn->next_review, turn->run_limit), turn->work) - turn->work;
}

/* Accounts for the requests before `index`, which carried `size` bytes and ended before `psn`. */
static void end_train(struct qp *qp, struct qp *peer, uint32_t index, uint32_t psn, uint64_t size)
{
    struct requester *requester = &qp->requester;
    struct turn *turn = &qp->context->engine->turn;
    uint32_t count = index - requester->executed;

    if (!count)
        return;
    turn->requests += count;
    turn->work += count * WORK_PER_REQUEST + size;
    turn->wire_bytes += size;
    turn->requested_bytes += size;
    requester->executed = index;
    requester->message.psn = requester->message.next_psn = psn & PSN_MASK;
    responder_end_train(peer, &requester->message, size);
}

/* The WRITEs go to the peer's tenant as one list, and complete once that has landed. */
__attribute__((noinline)) static void run_staged(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;
    const struct ibv_sge *last = &requester->message.remote;
    const uint64_t work_limit = work_allowed(&qp->context->engine->turn);
    uint32_t index = requester->executed, psn = requester->message.psn;
    struct span first = {.size = 1};
    const struct send_wqe *shared;
    uint64_t work = 0, size = 0;

    if (requester->work.wqe.opcode != IBV_WR_RDMA_WRITE ||
        !reach_resolve(&peer->responder.reach, last, 0, IBV_ACCESS_REMOTE_WRITE, &first) ||
        first.direct)
        return;

    const struct mr *mr = mr_check(peer->pd, last, IBV_ACCESS_REMOTE_WRITE);
    struct copy *list = mr ? stream_open_list(&requester->stream, &first, index) : NULL;
    if (!list)
        return;
    while (work < work_limit && index - requester->completed <= qp->memory.send.mask &&
           (shared = ring_peek(&qp->memory.send, index))) {
        struct send_wqe wqe;

        copy_once(&wqe, shared, sizeof(wqe));
        __builtin_prefetch(ring_entry(&qp->memory.send, index + PREFETCH_DISTANCE));

        const uint8_t *data =
            send_work_payload(&wqe, &qp->memory, index, qp->attributes.cap.max_inline_data);
        uint64_t offset = wqe.remote_address - mr->iova;
        if (wqe.opcode != IBV_WR_RDMA_WRITE || wqe.rkey != last->lkey ||
            (wqe.flags & (IBV_SEND_INLINE | IBV_SEND_FENCE)) != IBV_SEND_INLINE || !data ||
            !wqe.count || !range_fits(offset, wqe.count, mr->size) ||
            !stream_add_to_list(list, mr->address + offset, data, wqe.count))
            break;
        work += WORK_PER_REQUEST + wqe.count;
        size += wqe.count;
        psn += packets_for(wqe.count, qp->attributes.path_mtu);
        index++;
    }
    stream_close_list(list, &first, peer->handle);
    end_train(qp, peer, index, psn, size);
}

__attribute__((flatten)) static void run_mapped(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;
    struct turn *turn = &qp->context->engine->turn;
    const struct train train = open_train(qp, peer);
    const struct ring ring = qp->memory.send;
    const uint64_t work_limit = work_allowed(turn);
    const enum ibv_mtu mtu = qp->attributes.path_mtu;
    uint64_t work = 0, size = 0;
    uint32_t index = requester->executed, psn = requester->message.psn;
    struct send_wqe *shared;
    struct wagon wagon;

    while (work < work_limit && (shared = ring_peek(&ring, index)) &&
           couple(&train, shared, index, &wagon)) {
        __builtin_prefetch(ring_entry(&ring, index + PREFETCH_DISTANCE));
        if (train.is_read)
            place(turn, wagon.local, wagon.remote, wagon.size);
        else
            place_end_of_write(turn, wagon.remote, wagon.local, wagon.size);
        work += WORK_PER_REQUEST + wagon.size;
        size += wagon.size;
        psn += packets_for(wagon.size, mtu);
        index++;
        if (unlikely(wagon.wqe.flags & IBV_SEND_SIGNALED) && !complete(qp, &wagon, index - 1))
            break;
    }
    requester->completed = index;
    end_train(qp, peer, index, psn, size);
}

__attribute__((noinline)) void train_run(struct qp *qp, struct qp *peer)
{
    if (likely(qp->requester.completed == qp->requester.executed))
        run_mapped(qp, peer);
    else
        run_staged(qp, peer);
}
