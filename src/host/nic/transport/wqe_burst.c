#include "host/nic/transport/wqe_burst.h"

#include "host/nic/memory/dma.h"
#include "host/nic/transport/responder.h"

/* The tenant wrote the WQEs on another core, so each is a cache miss unless it is prefetched. */
#define PREFETCH_DISTANCE 8

static_assert(WQE_BURST_LARGEST_BYTES <= SMALLEST_PIECE_BYTES, "an entry is always placed whole");

/* What the requests of a WQE burst have in common. */
struct wqe_burst {
    uint8_t opcode;
    bool is_read;
    uint32_t inline_limit;
    struct qp_memory memory;
    struct mr_translation remote, local;
    /* Their regions, if those are paged on demand. Otherwise NULL. */
    const struct mr *remote_on_demand, *local_on_demand;
};

/* A request that has passed the checks. */
struct burst_entry {
    struct send_wqe wqe;
    uint8_t *remote, *local;
    uint32_t size;
};

/*
 * Returns the cached MR translation if its key, access and epoch match. Otherwise returns an empty
 * translation, which ends the burst.
 */
static struct mr_translation cached_translation(const struct mr_lookup *lookup, uint32_t key,
                                                uint32_t access, const struct mr **on_demand)
{
    if (likely(mr_lookup_has_cached(lookup, key, access)))
        return lookup->translation;

    const struct mr *mr = mr_lookup_has_cached(lookup, key, access | IBV_ACCESS_ON_DEMAND)
                              ? mr_find(lookup->pd->space, key)
                              : NULL;
    if (!mr)
        return (struct mr_translation){0};
    *on_demand = mr->region ? mr->region : mr;
    return lookup->translation;
}

static struct wqe_burst start_burst(const struct qp *qp, const struct qp *peer)
{
    const struct send_work *work = &qp->requester.work;
    const struct mr_lookup *local = &qp->requester.lookup;
    bool is_read = operation_is_read(work->operation);
    struct wqe_burst burst = {
        .opcode = work->wqe.opcode,
        .is_read = is_read,
        .inline_limit = qp->attributes.cap.max_inline_data,
        .memory = qp->memory,
    };

    burst.remote = cached_translation(&peer->responder.lookup, work->wqe.rkey,
                                      work->operation->remote_access, &burst.remote_on_demand);
    burst.local = cached_translation(local, local->translation.key,
                                     is_read ? IBV_ACCESS_LOCAL_WRITE : 0, &burst.local_on_demand);
    return burst;
}

static bool is_stale(const struct mr *on_demand)
{
    return unlikely(on_demand) && !mr_mapping_is_current(on_demand);
}

/*
 * Returns false if the WQE cannot join the burst. Every WQE has room for one SGE, whatever the QP's
 * capacity.
 */
static bool parse_entry(const struct wqe_burst *burst, struct send_wqe *shared, uint32_t index,
                        struct burst_entry *entry)
{
    struct ibv_sge sge;

    copy_once(&entry->wqe, shared, sizeof(entry->wqe));
    if (entry->wqe.opcode != burst->opcode || entry->wqe.rkey != burst->remote.key ||
        is_stale(burst->remote_on_demand))
        return false;
    if (entry->wqe.flags & IBV_SEND_INLINE) {
        entry->size = entry->wqe.count;
        entry->local = burst->is_read ? NULL
                                      : send_work_payload(&entry->wqe, &burst->memory, index,
                                                          burst->inline_limit);
    } else {
        copy_once(&sge, shared + 1, sizeof(sge));
        if (entry->wqe.count != 1 || sge.lkey != burst->local.key ||
            is_stale(burst->local_on_demand))
            return false;
        entry->size = sge.length;
        entry->local = mr_translation_find(&burst->local, sge.addr, sge.length);
    }
    if (entry->size - 1 >= WQE_BURST_LARGEST_BYTES)
        return false;
    entry->remote = mr_translation_find(&burst->remote, entry->wqe.remote_address, entry->size);
    return entry->local && entry->remote;
}

/* Returns false if the CQ has overrun. */
static bool complete(struct qp *qp, const struct burst_entry *entry, uint32_t index)
{
    struct cqe completion = {
        .qp_handle = qp->handle,
        .wr_id = entry->wqe.wr_id,
        .wqe_index = index,
        .size = entry->size,
        .opcode = qp->requester.work.operation->completion,
    };

    qp_complete(qp, qp->send_cq, &completion, false);
    return qp->state == IBV_QPS_RTS;
}

static uint64_t work_allowed(const struct turn *turn)
{
    return max_u64(min_u64(turn->next_check, turn->new_request_limit), turn->work) - turn->work;
}

/* Accounts for the requests before `index`, which carried `size` bytes and ended before `psn`. */
static void end_burst(struct qp *qp, struct qp *peer, uint32_t index, uint32_t psn, uint64_t size)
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
    responder_end_burst(peer, &requester->message, size);
}

/*
 * Sends inline WRITEs to the peer's tenant as one bounce request. They complete when that request
 * has landed.
 */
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
        !mr_lookup_resolve(&peer->responder.lookup, last, 0, IBV_ACCESS_REMOTE_WRITE, &first) ||
        first.direct)
        return;

    const struct mr *mr = mr_check(peer->pd, last, IBV_ACCESS_REMOTE_WRITE);
    struct bounce_record *list = mr ? dma_open_list(&requester->dma, &first, index) : NULL;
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
            !dma_add_to_list(list, mr->address + offset, data, wqe.count))
            break;
        work += WORK_PER_REQUEST + wqe.count;
        size += wqe.count;
        psn += packets_for(wqe.count, qp->attributes.path_mtu);
        index++;
    }
    dma_close_list(list, &first, peer->handle);
    end_burst(qp, peer, index, psn, size);
}

__attribute__((flatten)) static void run_mapped(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;
    struct turn *turn = &qp->context->engine->turn;
    const struct wqe_burst burst = start_burst(qp, peer);
    const struct ring ring = qp->memory.send;
    const uint64_t work_limit = work_allowed(turn);
    const enum ibv_mtu mtu = qp->attributes.path_mtu;
    uint64_t work = 0, size = 0;
    uint32_t index = requester->executed, psn = requester->message.psn;
    struct send_wqe *shared;
    struct burst_entry entry;

    while (work < work_limit && (shared = ring_peek(&ring, index)) &&
           parse_entry(&burst, shared, index, &entry)) {
        __builtin_prefetch(ring_entry(&ring, index + PREFETCH_DISTANCE));
        if (burst.is_read)
            place_bytes(turn, entry.local, entry.remote, entry.size);
        else
            place_end_of_write(turn, entry.remote, entry.local, entry.size);
        work += WORK_PER_REQUEST + entry.size;
        size += entry.size;
        psn += packets_for(entry.size, mtu);
        index++;
        if (unlikely(entry.wqe.flags & IBV_SEND_SIGNALED) && !complete(qp, &entry, index - 1))
            break;
    }
    requester->completed = index;
    end_burst(qp, peer, index, psn, size);
}

__attribute__((noinline)) void wqe_burst_run(struct qp *qp, struct qp *peer)
{
    if (likely(qp->requester.completed == qp->requester.executed))
        run_mapped(qp, peer);
    else
        run_staged(qp, peer);
}
